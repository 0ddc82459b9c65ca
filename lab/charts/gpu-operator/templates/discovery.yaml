{{- if .Values.nfd.enabled }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: gpu-operator-node-feature-discovery-worker
  labels: {role: worker}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: node-feature-discovery}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 100%}
  template:
    metadata:
      labels: {app.kubernetes.io/name: node-feature-discovery}
    spec:
      tolerations: {{ toJson (index .Values "node-feature-discovery").worker.tolerations }}
      containers:
        - name: worker
          image: registry.k8s.io/nfd/node-feature-discovery:v0.19.0
{{- end }}
