# Two pods of eight GPUs that start together or not at all.
apiVersion: batch/v1
kind: Job
metadata:
  name: gang
spec:
  parallelism: 2
  completions: 2
  template:
    metadata:
      annotations:
        gpufleet.io/gang: gang
        gpufleet.io/gang-size: "2"
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: nvcr.io/nvidia/k8s/cuda-sample:vectoradd-cuda12.5.0-ubuntu22.04
          resources:
            limits:
              nvidia.com/gpu: 8
