{{- if lookup "v1" "Service" .Release.Namespace "loft" }}
{{- fail (printf "a vCluster platform installation exists in the namespace '%s'" .Release.Namespace) }}
{{- end }}

{{- $stores := 0 }}
{{- range $family := .Values.controlPlane.backingStore }}
{{- range $store := $family }}
{{- if $store.enabled }}{{ $stores = add1 $stores }}{{ end }}
{{- end }}
{{- end }}
{{- if gt $stores 1 }}
{{- fail "you can only enable one backingStore at the same time" }}
{{- end }}

{{- if and .Values.exportKubeConfig.secret.name .Values.exportKubeConfig.additionalSecrets }}
{{- fail "exportKubeConfig.secret and exportKubeConfig.additionalSecrets exclude each other" }}
{{- end }}

{{- if and (hasKey .Values.sync.toHost "volumeSnapshots") (semverCompare ">=0.36.0" .Chart.Version) }}
{{- fail "sync.toHost.volumeSnapshots was removed in 0.36.0" }}
{{- end }}
