{{- if .Values.controlPlane.backingStore.etcd.deploy.enabled }}
{{- $name := print .Release.Name "-etcd" }}
{{- $settings := .Values.controlPlane.backingStore.etcd.deploy.statefulSet }}
{{- $selector := dict "app" "vcluster-etcd" "release" .Release.Name }}
apiVersion: apps/v1
kind: StatefulSet
{{ include "metadata" (list $ $name (dict "labels" $selector)) }}
spec:
  replicas: {{ $settings.highAvailability.replicas }}
  selector:
    matchLabels: {{ toJson $selector }}
  serviceName: {{ $name }}-headless
  podManagementPolicy: {{ $settings.scheduling.podManagementPolicy }}
  {{- if $settings.persistence.volumeClaim.enabled }}
  {{- include "claim" $settings.persistence.volumeClaim | nindent 2 }}
  {{- end }}
  template:
    metadata:
      labels: {{ merge dict $selector (default dict $settings.pods.labels) | toJson }}
      annotations: {{ toJson $settings.pods.annotations }}
    spec:
      serviceAccountName: vc-{{ .Release.Name }}
      automountServiceAccountToken: false
      {{- include "placement" $settings | indent 6 }}
      containers:
        - name: etcd
          image: {{ include "image" (list $ $settings.image "") }}
          securityContext: {{ toJson $settings.security.containerSecurityContext }}
          resources: {{ toJson $settings.resources }}
{{- range $suffix := list "" "-headless" }}
---
apiVersion: v1
kind: Service
{{ include "metadata" (list $ (print $name $suffix) (dict "labels" $selector)) }}
spec:
  {{- if $suffix }}
  clusterIP: None
  publishNotReadyAddresses: true
  {{- end }}
  selector: {{ toJson $selector }}
  ports:
    - {name: etcd, port: 2379, targetPort: 2379, protocol: TCP}
    - {name: peer, port: 2380, targetPort: 2380, protocol: TCP}
{{- end }}
{{- end }}
