{{- $quota := .Values.policies.resourceQuota }}
{{- $limits := .Values.policies.limitRange }}
{{- /* "auto" follows the other one. */}}
{{- $either := has "true" (list (toString $quota.enabled) (toString $limits.enabled)) }}

{{- if and $either (ne (toString $quota.enabled) "false") }}
---
apiVersion: v1
kind: ResourceQuota
{{ include "metadata" (list $ (print "vc-" .Release.Name) $quota) }}
spec:
  hard: {{ include "quantities" $quota.quota }}
  {{- with $quota.scopes }}
  scopes: {{ toJson . }}
  {{- end }}
  {{- if $quota.scopeSelector.matchExpressions }}
  scopeSelector: {{ toJson $quota.scopeSelector }}
  {{- end }}
{{- end }}

{{- if and $either (ne (toString $limits.enabled) "false") }}
---
apiVersion: v1
kind: LimitRange
{{ include "metadata" (list $ (print "vc-" .Release.Name) $limits) }}
spec:
  limits:
    - type: Container
      {{- range $field, $amounts := pick $limits "default" "defaultRequest" "min" "max" }}
      {{- if $amounts }}
      {{ $field }}: {{ include "quantities" $amounts }}
      {{- end }}
      {{- end }}
{{- end }}
