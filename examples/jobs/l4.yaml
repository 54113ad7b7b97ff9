# One L4, for the `l4` example stack.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: hello
  namespace: research
  labels:
    kueue.x-k8s.io/queue-name: l4
spec:
  replicatedJobs:
    - name: gpu
      template:
        spec:
          template:
            spec:
              restartPolicy: Never
              containers:
                - name: hello
                  image: nvidia/cuda:12.8.1-base-ubuntu24.04
                  command: [nvidia-smi]
                  resources:
                    limits: {nvidia.com/gpu: 1}
