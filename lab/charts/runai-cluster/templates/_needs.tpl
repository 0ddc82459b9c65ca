{{- /* Fails unless an object exists, with a key if one is named. Rendering without a cluster passes. */}}
{{- define "needs" }}
{{- $found := lookup (index . 0) (index . 1) (index . 2) (index . 3) }}
{{- if and (lookup "v1" "Namespace" "" "kube-system") (or (not $found) (and (index . 4) (not (hasKey $found.data (index . 4))))) }}
{{- fail (printf "missing: %s %s/%s %s" (index . 1) (index . 2) (index . 3) (index . 4)) }}
{{- end }}
{{- end }}
