apiVersion: apps/v1
kind: Deployment
metadata:
  name: cert-manager
  labels: {app.kubernetes.io/name: cert-manager}
spec:
  selector:
    matchLabels: {app: "cert-manager"}
  template:
    metadata:
      labels: {app: "cert-manager"}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      containers: [{name: main, image: example.invalid/stand-in}]
