# A plain Deployment, with a GPU for each pod. It names no scheduler and no queue.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: serve
spec:
  replicas: 2
  selector:
    matchLabels: {app: serve}
  template:
    metadata:
      labels: {app: serve}
    spec:
      containers:
        - name: main
          image: docker.io/library/python:3.13-slim
          command: [python, -m, http.server]
          resources:
            limits:
              nvidia.com/gpu: 1
