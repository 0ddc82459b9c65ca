{{- /* The lab's host has these from its start, and Helm would refuse to take them over. */}}
{{- range $name, $value := dict "train" 50 "build-preemptible" 75 "build" 100 "inference" 125 }}
{{- if not (lookup "scheduling.k8s.io/v1" "PriorityClass" "" $name) }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ $name }}
  annotations: {helm.sh/resource-policy: keep}
value: {{ $value }}
{{- end }}
{{- end }}
{{- $queue := .Values.defaultQueue }}
{{- if and $queue.createDefaultQueue .Release.IsInstall (not (lookup "scheduling.run.ai/v2" "Queue" "" $queue.childName)) }}
---
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata:
  name: {{ $queue.parentName }}
  annotations: {helm.sh/resource-policy: keep}
spec: {resources: {{ toJson $queue.parentResources }}}
---
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata:
  name: {{ $queue.childName }}
  annotations: {helm.sh/resource-policy: keep}
spec: {parentQueue: {{ $queue.parentName }}, resources: {{ toJson $queue.childResources }}}
{{- end }}
