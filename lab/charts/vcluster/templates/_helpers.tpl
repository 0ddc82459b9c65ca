{{/* Takes (list $ NAME SETTINGS). SETTINGS may add labels and annotations, or ask for no namespace. */}}
{{- define "metadata" -}}
{{- $root := index . 0 }}
{{- $settings := index . 2 }}
{{- $labels := dict "app" "vcluster" "release" $root.Release.Name "heritage" $root.Release.Service "chart" (printf "vcluster-%s" $root.Chart.Version) -}}
metadata:
  name: {{ index . 1 | quote }}
  {{- if not $settings.clusterScoped }}
  namespace: {{ $root.Release.Namespace | quote }}
  {{- end }}
  labels: {{ merge dict (default dict $settings.labels) $labels | toJson }}
  {{- with merge dict (default dict $settings.annotations) (default dict $root.Values.controlPlane.advanced.globalMetadata.annotations) }}
  annotations: {{ toJson . }}
  {{- end }}
{{- end }}

{{/* Takes (list $ IMAGE DEFAULT_TAG). */}}
{{- define "image" -}}
{{- $image := index . 1 }}
{{- $registry := default $image.registry (index . 0).Values.controlPlane.advanced.defaultImageRegistry }}
{{- printf "%s/%s:%s" $registry $image.repository (default (index . 2) $image.tag) | trimPrefix "/" | quote }}
{{- end }}

{{/* Not empty if the control plane keeps its data on a claim of its own. */}}
{{- define "stateful" -}}
{{- $store := .Values.controlPlane.backingStore }}
{{- $claim := toString .Values.controlPlane.statefulSet.persistence.volumeClaim.enabled }}
{{- $elsewhere := or $store.etcd.deploy.enabled $store.etcd.external.enabled $store.database.external.enabled }}
{{- if or (eq $claim "true") (and (eq $claim "auto") (not $elsewhere)) }}yes{{ end }}
{{- end }}

{{/* The pod spec fields that come from a statefulSet section. */}}
{{- define "placement" -}}
{{- range $field, $value := omit .scheduling "podManagementPolicy" }}
{{- if $value }}
{{ $field }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- with .security.podSecurityContext }}
securityContext: {{ toJson . }}
{{- end }}
{{- end }}

{{/* Takes a volumeClaim section. */}}
{{- define "claim" -}}
persistentVolumeClaimRetentionPolicy: {whenDeleted: {{ .retentionPolicy }}}
volumeClaimTemplates:
  - metadata: {name: data}
    spec:
      accessModes: {{ toJson .accessModes }}
      {{- with .storageClass }}
      storageClassName: {{ quote . }}
      {{- end }}
      resources:
        requests: {storage: {{ quote .size }}}
{{- end }}

{{/* Takes a mapping. A null removes a default; under any other key it stays, and means zero. */}}
{{- define "quantities" -}}
{{- $strings := dict }}
{{- range $name, $amount := . }}
{{- $_ := set $strings $name (kindIs "invalid" $amount | ternary nil (toString $amount)) }}
{{- end }}
{{- toJson $strings }}
{{- end }}
