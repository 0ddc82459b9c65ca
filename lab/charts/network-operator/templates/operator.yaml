apiVersion: apps/v1
kind: Deployment
metadata:
  name: network-operator
  labels: {app.kubernetes.io/name: network-operator}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: network-operator}
  template:
    metadata:
      labels: {app.kubernetes.io/name: network-operator}
    spec:
      tolerations: {{ toJson .Values.operator.tolerations }}
      containers:
        - name: network-operator
          image: {{ .Values.operator.repository }}/{{ .Values.operator.image }}:{{ .Chart.AppVersion }}
