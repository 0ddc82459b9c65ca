{{- $name := .Release.Name }}
{{- $settings := .Values.controlPlane.statefulSet }}
{{- $k8s := .Values.controlPlane.distro.k8s }}
{{- $selector := dict "app" "vcluster" "release" $name }}
{{- /* Every value but the Auto Nodes restarts the control plane. */}}
{{- $hashed := set (omit .Values "privateNodes") "privateNodes" (omit .Values.privateNodes "autoNodes") }}
apiVersion: v1
kind: Secret
{{ include "metadata" (list $ (print "vc-config-" $name) dict) }}
type: Opaque
data:
  config.yaml: {{ toYaml .Values | b64enc }}
---
apiVersion: apps/v1
kind: {{ if include "stateful" . }}StatefulSet{{ else }}Deployment{{ end }}
{{ include "metadata" (list $ $name $settings) }}
spec:
  replicas: {{ $settings.highAvailability.replicas }}
  selector:
    matchLabels: {{ toJson $selector }}
  {{- if include "stateful" . }}
  serviceName: {{ $name }}-headless
  podManagementPolicy: {{ $settings.scheduling.podManagementPolicy }}
  {{- include "claim" $settings.persistence.volumeClaim | nindent 2 }}
  {{- else }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: {{ min 1 (sub $settings.highAvailability.replicas 1 | max 0) }}}
  {{- end }}
  template:
    metadata:
      labels: {{ merge dict $selector (default dict $settings.pods.labels) | toJson }}
      annotations: {{ merge (dict "vClusterConfigHash" (toJson $hashed | sha256sum)) (default dict $settings.pods.annotations) | toJson }}
    spec:
      serviceAccountName: vc-{{ $name }}
      terminationGracePeriodSeconds: 15
      {{- include "placement" $settings | indent 6 }}
      volumes:
        - name: vcluster-config
          secret: {secretName: vc-config-{{ $name }}}
        - {name: tmp, emptyDir: {}}
        {{- if not (or (include "stateful" .) $settings.persistence.dataVolume) }}
        - {name: data, emptyDir: {}}
        {{- end }}
        {{- range concat (default list $settings.persistence.dataVolume) (tpl (toYaml (default list $settings.persistence.addVolumes)) . | fromYamlArray) }}
        - {{ toJson . }}
        {{- end }}
      initContainers:
        - name: kubernetes
          image: {{ include "image" (list $ (merge (dict "tag" $k8s.version) $k8s.image) "") }}
          securityContext: {{ toJson $k8s.securityContext }}
          resources: {{ toJson $k8s.resources }}
      containers:
        - name: syncer
          image: {{ include "image" (list $ $settings.image .Chart.Version) }}
          securityContext: {{ toJson $settings.security.containerSecurityContext }}
          resources: {{ toJson $settings.resources }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            {{- range $settings.persistence.addVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
          readinessProbe:
            httpGet: {scheme: HTTPS, port: 8443, path: /readyz}
