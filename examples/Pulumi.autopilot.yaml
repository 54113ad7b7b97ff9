# No node pools to look after: every cluster is Autopilot.
config:
  gcp:project: my-project
  gpufleet:deletionProtection: false
  gpufleet:manager: {region: us-central1}
  gpufleet:workers:
    iowa:
      index: 1
      region: us-central1
      pools:
        h100: {machine: a3-highgpu-8g, capacity: queued, maxNodes: 4}
    virginia:
      index: 2
      region: us-east4
      pools:
        h100: {machine: a3-highgpu-8g, capacity: queued, maxNodes: 4}
  gpufleet:teams:
    research:
      quota: {h100: {guaranteed: 32, limit: 64}}
