# One L4 as four time slices, in a queue of their own. Job: shared.
config:
  gcp:project: my-project
  gpufleet:deletionProtection: false
  gpufleet:manager: {region: us-central1, mode: standard}
  gpufleet:workers:
    iowa:
      index: 1
      region: us-central1
      mode: standard
      pools:
        l4: {machine: g2-standard-8, capacity: on-demand, maxNodes: 1, sharing: 4}
  gpufleet:teams:
    research:
      quota: {l4-shared: 4}
