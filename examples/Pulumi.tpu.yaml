# Two 4x4 slices, one queued slice, single hosts, and Pathways. Jobs: tpu, pathways.
config:
  gcp:project: my-project
  gpufleet:deletionProtection: false
  gpufleet:manager: {region: us-central1, mode: standard}
  gpufleet:workers:
    ohio:
      index: 1
      region: us-east5
      mode: standard
      pathways: true
      pools:
        slices:
          machine: ct6e-standard-4t
          topology: 4x4
          capacity: on-demand
          zones: [us-east5-a]
          maxNodes: 8
        hosts: {machine: ct6e-standard-4t, capacity: on-demand, maxNodes: 2}
        v5p: {machine: ct5p-hightpu-4t, topology: 2x2x2, capacity: queued, maxNodes: 2}
  gpufleet:teams:
    research:
      quota: {tpu-v6e: 40, tpu-v5p: 8}
