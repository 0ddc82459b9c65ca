{{- $global := .Values.clusterConfig.global }}
{{- if ne (print .Release.Namespace "/" .Release.Name) "runai/runai-cluster" }}{{ fail "the release must be runai/runai-cluster" }}{{ end }}
{{- if not .Values.cluster.url }}{{ fail "cluster.url is required" }}{{ end }}
{{- $is3 := hasPrefix "3." .Chart.Version }}
{{- range ternary .Values.global.additionalImagePullSecrets (list "runai-reg-creds") $is3 }}
{{- include "needs" (list "v1" "Secret" "runai" . ".dockerconfigjson") }}
{{- end }}
{{- if .Values.global.customCA.enabled }}{{ include "needs" (list "v1" "Secret" "runai" "runai-ca-cert" "runai-ca.pem") }}{{ end }}
{{- include "needs" (list "apps/v1" "Deployment" "monitoring" "kube-prometheus-stack-operator" "") }}
{{- include "needs" (list "networking.k8s.io/v1" "IngressClass" "" (required "ingressClass is required" $global.ingress.ingressClass) "") }}
{{- include "needs" (list "nvidia.com/v1" "ClusterPolicy" "" "cluster-policy" "") }}
{{- if $global.nvidiaDcgmExporter.installedFromGpuOperator }}
{{- include "needs" (list "apps/v1" "Deployment" "gpu-operator" "gpu-operator" "") }}
{{- else }}
{{- include "needs" (list "v1" "Service" $global.nvidiaDcgmExporter.namespace "nvidia-dcgm-exporter" "") }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  name: runai-connection
stringData:
  url: {{ required "controlPlane.url is required" .Values.controlPlane.url | quote }}
  uid: {{ required "cluster.uid is required" .Values.cluster.uid | quote }}
  {{- if $is3 }}
  bootstrapToken: {{ required "controlPlane.bootstrapToken is required" .Values.controlPlane.bootstrapToken | quote }}
  revision: {{ quote .Release.Revision }}
  {{- else }}
  clientSecret: {{ required "controlPlane.clientSecret is required" .Values.controlPlane.clientSecret | quote }}
  {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: runai-operator
  labels: {lab.gpufleet.io/runai: cluster}
  annotations: {lab.gpufleet.io/secret: runai-connection}
spec:
  selector:
    matchLabels: {app: "runai-operator"}
  template:
    metadata:
      labels: {app: "runai-operator"}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      containers: [{name: main, image: example.invalid/stand-in}]
{{- range $name := list (ternary "kai-operator" "engine-operator" $is3) "runai-scheduler-default" }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
spec:
  selector:
    matchLabels: {app: "{{ $name }}"}
  template:
    metadata:
      labels: {app: "{{ $name }}"}
      annotations: {{ toJson $.Values.podAnnotations }}
    spec:
      containers: [{name: main, image: example.invalid/stand-in}]
{{- end }}
