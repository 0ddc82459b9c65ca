# A pod with one whole GPU. In a tenant's cluster it gets KAI and the tenant's queue by itself.
apiVersion: v1
kind: Pod
metadata:
  name: train
spec:
  restartPolicy: OnFailure
  containers:
    - name: main
      image: nvcr.io/nvidia/k8s/cuda-sample:vectoradd-cuda12.5.0-ubuntu22.04
      resources:
        limits:
          nvidia.com/gpu: 1
