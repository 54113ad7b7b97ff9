# A first try on Google Cloud: two regions with two L4s each, which cost nothing while idle.
config:
  gcp:project: my-project
  gpufleet:deletionProtection: false
  gpufleet:manager: {region: us-central1}
  gpufleet:workers:
    iowa:
      index: 1
      region: us-central1
      pools:
        l4: {machine: g2-standard-8, capacity: queued, maxNodes: 2}
    virginia:
      index: 2
      region: us-east4
      pools:
        l4: {machine: g2-standard-8, capacity: queued, maxNodes: 2}
  gpufleet:teams:
    research:
      quota: {l4: 4}
