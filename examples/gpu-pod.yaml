# A pod of tenant nlp with one whole GPU. The scheduler and the queue label are required.
apiVersion: v1
kind: Pod
metadata:
  name: train
  labels:
    kai.scheduler/queue: nlp
spec:
  schedulerName: kai-scheduler
  restartPolicy: OnFailure
  containers:
    - name: main
      image: nvcr.io/nvidia/k8s/cuda-sample:vectoradd-cuda12.5.0-ubuntu22.04
      resources:
        limits:
          nvidia.com/gpu: 1
