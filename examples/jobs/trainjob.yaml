# PyTorch on two H100 nodes, for the `training` example stack.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: torch
  namespace: research
  labels:
    kueue.x-k8s.io/queue-name: h100
spec:
  runtimeRef: {name: torch-distributed}
  trainer:
    numNodes: 2
    command: [torchrun, --no-python, nvidia-smi, -L]
    resourcesPerNode:
      requests: {nvidia.com/gpu: 8}
      limits: {nvidia.com/gpu: 8}
