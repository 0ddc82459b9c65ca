{{- $name := print (.Values.fullnameOverride | default (print .Release.Name "-ingress-nginx")) "-controller" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {app.kubernetes.io/name: ingress-nginx}
spec:
  selector:
    matchLabels: {app: "{{ $name }}"}
  template:
    metadata:
      labels: {app: "{{ $name }}"}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      # Off the GPU nodes where there is a choice, so that claiming one does not restart it.
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference: {matchExpressions: [{key: nvidia.com/gpu.present, operator: DoesNotExist}]}
      containers: [{name: main, image: example.invalid/stand-in}]
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
spec:
  type: {{ .Values.controller.service.type }}
  {{- with .Values.controller.service.externalIPs }}
  externalIPs: {{ toJson . }}
  {{- end }}
  selector: {app: {{ $name }}}
  ports: [{name: https, port: 443}{{ if .Values.controller.service.enableHttp }}, {name: http, port: 80}{{ end }}]
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: nginx
spec:
  controller: k8s.io/ingress-nginx
