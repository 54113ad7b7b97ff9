# Two pods with one time slice each, for the `sharing` and `existing` example stacks.
apiVersion: batch/v1
kind: Job
metadata:
  name: notebooks
  namespace: research
  labels:
    kueue.x-k8s.io/queue-name: l4-shared
spec:
  parallelism: 2
  completions: 2
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: nvidia/cuda:12.8.1-base-ubuntu24.04
          command: [nvidia-smi]
          resources:
            limits: {nvidia.com/gpu: 1}
