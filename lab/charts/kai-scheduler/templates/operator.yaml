apiVersion: apps/v1
kind: Deployment
metadata:
  name: kai-operator
  labels: {app: kai-operator}
spec:
  selector:
    matchLabels: {app: kai-operator}
  template:
    metadata:
      labels: {app: kai-operator}
    spec:
      nodeSelector: {{ toJson .Values.global.nodeSelector }}
      tolerations: {{ toJson .Values.global.tolerations }}
      containers: [{name: operator, image: "{{ .Values.global.registry }}/operator:{{ .Chart.AppVersion }}"}]
---
# Upstream's hook Job applies this, so the Config is no part of the release. Here the lab's operator does.
apiVersion: v1
kind: ConfigMap
metadata:
  name: kai-config-manifest
  labels: {app: kai-operator}
data:
  kai-config.yaml: |
    apiVersion: kai.scheduler/v1
    kind: Config
    metadata: {name: kai-config}
    spec:
      namespace: {{ .Release.Namespace }}
      global: {{ toJson (pick .Values.global "nodeSelector" "tolerations") }}
      admission: {{ toJson (merge (pick .Values.global "gpuSharing" "blockNvidiaVisibleDevices") .Values.admission) }}
      podGrouper:
        service: {{ toJson (pick .Values.podgrouper "resources") }}
      binder:
        resourceReservation: {{ toJson (pick .Values.binder "runtimeClassName") }}
        {{- if hasKey .Values.binder "cdiEnabled" }}
        cdiEnabled: {{ .Values.binder.cdiEnabled }}
        {{- end }}
---
apiVersion: kai.scheduler/v1
kind: SchedulingShard
metadata:
  name: default
  annotations: {helm.sh/resource-policy: keep}
spec:
  partitionLabelValue: ""
  {{- with .Values.scheduler.args }}
  args: {{ toJson . }}
  {{- end }}
  placementStrategy: {gpu: {{ .Values.scheduler.placementStrategy }}, cpu: {{ .Values.scheduler.placementStrategy }}}
