{{- if and .Values.cdi.nriPluginEnabled (not (and .Values.cdi.enabled .Values.toolkit.enabled)) }}
{{- fail "the NRI plugin needs CDI and the toolkit" }}
{{- end }}
{{- $spec := deepCopy (pick .Values "cdi" "mig" "daemonsets" "validator" "driver" "toolkit" "devicePlugin" "dcgmExporter" "gfd" "migManager") }}
{{- $_ := set $spec.devicePlugin "config" (pick .Values.devicePlugin.config "name" "default") }}
{{- $_ := set $spec.migManager "config" (pick .Values.migManager.config "name") }}
{{- $_ := set $spec.daemonsets.labels "helm.sh/chart" (printf "gpu-operator-%s" .Chart.Version) }}
{{- $upgrades := $spec.driver.upgradePolicy }}
{{- $_ := set $upgrades "podDeletion" $upgrades.gpuPodDeletion }}
{{- $_ := unset $upgrades "gpuPodDeletion" }}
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
