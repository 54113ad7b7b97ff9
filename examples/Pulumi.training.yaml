# Trainer and MPI, with a gang scheduler on each reserved pool. Jobs: trainjob, mpijob.
config:
  gcp:project: my-project
  gpufleet:deletionProtection: false
  gpufleet:frameworks: [trainer, mpi]
  gpufleet:manager: {region: us-central1, mode: standard}
  gpufleet:workers:
    iowa:
      index: 1
      region: us-central1
      mode: standard
      topologyAware: false
      gangScheduler: coscheduling
      pools:
        h100:
          machine: a3-highgpu-8g
          capacity: reservation
          reservation: {name: training}
          zones: [us-central1-a]
          maxNodes: 4
    oregon:
      index: 2
      region: us-west1
      mode: standard
      topologyAware: false
      gangScheduler: volcano
      pools:
        h100:
          machine: a3-highgpu-8g
          capacity: reservation
          reservation: {name: training}
          zones: [us-west1-a]
          maxNodes: 4
  gpufleet:teams:
    research:
      quota: {h100: 64}
