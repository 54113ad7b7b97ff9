# H200s over RDMA, and H100 Megas over TCPXO. Job: nccl-test.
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
        h200: {machine: a3-ultragpu-8g, capacity: queued, maxNodes: 2, gpuDirect: true}
        mega: {machine: a3-megagpu-8g, capacity: queued, maxNodes: 2, gpuDirect: true}
  gpufleet:teams:
    research:
      quota: {h200: 16, h100-mega: 16}
