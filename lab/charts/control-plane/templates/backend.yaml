{{- $global := .Values.global }}
{{- $admin := .Values.tenantsManager.config }}
{{- if ne .Release.Namespace "runai-backend" }}{{ fail "the namespace must be runai-backend" }}{{ end }}
{{- range ternary $global.imagePullSecrets (list (dict "name" "runai-reg-creds")) (hasPrefix "3." .Chart.Version) }}
{{- include "needs" (list "v1" "Secret" "runai-backend" .name ".dockerconfigjson") }}
{{- end }}
{{- include "needs" (list "v1" "Secret" "runai-backend" "runai-backend-tls" "tls.key") }}
{{- include "needs" (list "v1" "Secret" "runai-backend" (required "existingSecret is required" $admin.existingSecret) (required "adminPasswordKey is required" $admin.secretKeys.adminPasswordKey)) }}
{{- include "needs" (list "networking.k8s.io/v1" "IngressClass" "" (required "global.ingress.ingressClass is required" $global.ingress.ingressClass) "") }}
{{- if $global.storageClass }}{{ include "needs" (list "storage.k8s.io/v1" "StorageClass" "" $global.storageClass "") }}{{ end }}
{{- if $global.customCA.enabled }}{{ include "needs" (list "v1" "Secret" "runai-backend" "runai-ca-cert" "runai-ca.pem") }}{{ end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: runai-backend
  labels: {lab.gpufleet.io/runai: control-plane}
  annotations:
    lab.gpufleet.io/version: {{ .Chart.Version }}
    lab.gpufleet.io/domain: {{ required "global.domain is required" $global.domain | quote }}
    lab.gpufleet.io/admin-username: {{ required "adminUsername is required" $admin.adminUsername | quote }}
    lab.gpufleet.io/admin-secret: {{ quote $admin.existingSecret }}
    lab.gpufleet.io/admin-secret-key: {{ quote $admin.secretKeys.adminPasswordKey }}
spec:
  selector:
    matchLabels: {app: "runai-backend"}
  template:
    metadata:
      labels: {app: "runai-backend"}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      # Off the GPU nodes where there is a choice, so that claiming one does not restart it.
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference: {matchExpressions: [{key: nvidia.com/gpu.present, operator: DoesNotExist}]}
      containers: [{name: main, image: example.invalid/stand-in}]
