# A launcher and two GPU workers compute pi, for the `training` example stack.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: pi
  namespace: research
  labels:
    kueue.x-k8s.io/queue-name: h100
spec:
  sshAuthMountPath: /home/mpiuser/.ssh
  runPolicy: {cleanPodPolicy: Running}
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          containers:
            - name: launcher
              image: mpioperator/mpi-pi:openmpi
              command: [mpirun, -n, "2", /home/mpiuser/pi]
              securityContext: {runAsUser: 1000}
              resources:
                requests: {cpu: 1, memory: 1Gi}
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: worker
              image: mpioperator/mpi-pi:openmpi
              command: [/usr/sbin/sshd, -De, -f, /home/mpiuser/.sshd_config]
              securityContext: {runAsUser: 1000}
              resources:
                requests: {cpu: 1, memory: 1Gi}
                limits: {nvidia.com/gpu: 8}
