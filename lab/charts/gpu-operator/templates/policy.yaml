{{- if and .Values.cdi.nriPluginEnabled (not (and .Values.cdi.enabled .Values.toolkit.enabled)) }}
{{- fail "the NRI plugin needs CDI and the toolkit" }}
{{- end }}
{{- $spec := deepCopy (pick .Values "cdi" "mig" "daemonsets" "validator" "driver" "toolkit" "devicePlugin") }}
{{- $_ := set $spec.devicePlugin "config" (pick .Values.devicePlugin.config "name" "default") }}
{{- with .Values.migManager.config.name }}{{ $_ := set $spec "migManager" (dict "config" (dict "name" .)) }}{{ end }}
apiVersion: nvidia.com/v1
kind: ClusterPolicy
metadata: {name: cluster-policy}
spec: {{ toJson $spec }}
{{- range $config := list .Values.devicePlugin.config .Values.migManager.config }}
{{- if $config.create }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ $config.name }}}
data: {{ toJson $config.data }}
{{- end }}
{{- end }}
