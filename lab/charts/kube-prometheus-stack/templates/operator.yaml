{{- if .Values.prometheus.enabled }}{{ fail "the lab has no Prometheus, and Run:ai brings its own" }}{{ end }}
{{- $name := print (.Values.fullnameOverride | default (print .Release.Name "-kube-prome")) "-operator" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {app: kube-prometheus-stack-operator}
spec:
  selector:
    matchLabels: {app: "{{ $name }}"}
  template:
    metadata:
      labels: {app: "{{ $name }}"}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      containers: [{name: main, image: example.invalid/stand-in}]
