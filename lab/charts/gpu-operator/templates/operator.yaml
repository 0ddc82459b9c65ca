apiVersion: apps/v1
kind: Deployment
metadata:
  name: gpu-operator
  labels: {app.kubernetes.io/component: gpu-operator}
  # The lab runs no Node Feature Discovery; its operator only needs to know whether there would be one.
  annotations: {lab.gpufleet.io/nfd: {{ .Values.nfd.enabled | quote }}}
spec:
  selector:
    matchLabels: {app: gpu-operator}
  strategy: {type: Recreate}
  template:
    metadata:
      labels: {app: gpu-operator}
      annotations: {{ toJson .Values.operator.annotations }}
    spec:
      tolerations: {{ toJson .Values.operator.tolerations }}
      containers:
        - name: gpu-operator
          image: {{ .Values.operator.repository }}/{{ .Values.operator.image }}:{{ .Chart.AppVersion }}
