{{- $name := .Release.Name }}
{{- $selector := dict "app" "vcluster" "release" $name }}
{{- $https := dict "name" "https" "port" 443 "targetPort" 8443 "protocol" "TCP" }}

{{- with .Values.controlPlane.service }}
{{- if .enabled }}
{{- $ports := list (set (deepCopy $https) "nodePort" .httpsNodePort) }}
{{- if and $.Values.networking.advanced.proxyKubelets.byHostname (ne .spec.type "LoadBalancer") }}
{{- $ports = append $ports (dict "name" "kubelet" "port" 10250 "targetPort" 8443 "protocol" "TCP" "nodePort" .kubeletNodePort) }}
{{- end }}
{{- $labels := merge (dict "vcluster.loft.sh/service" "true") (default dict .labels) }}
---
apiVersion: v1
kind: Service
{{ include "metadata" (list $ $name (dict "labels" $labels "annotations" .annotations)) }}
spec: {{ merge (dict "ports" (default $ports .spec.ports) "selector" (default $selector .spec.selector)) .spec | toJson }}
{{- end }}
{{- end }}

{{- if include "stateful" . }}
---
apiVersion: v1
kind: Service
{{ include "metadata" (list $ (print $name "-headless") dict) }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{ toJson $selector }}
  ports: [{{ toJson $https }}]
{{- end }}

{{- with .Values.controlPlane.ingress }}
{{- if .enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
{{ include "metadata" (list $ $name .) }}
spec:
  {{- range $field, $value := tpl (toYaml .spec) $ | fromYaml }}
  {{ $field }}: {{ toJson $value }}
  {{- end }}
  {{- if not .spec.rules }}
  rules:
    - host: {{ quote .host }}
      http:
        paths:
          - path: /
            pathType: {{ .pathType }}
            backend:
              service: {name: {{ quote $name }}, port: {name: https}}
  {{- end }}
{{- end }}
{{- end }}

{{- with .Values.controlPlane.tlsRoute }}
{{- if .enabled }}
{{- $rule := dict "backendRefs" (list (dict "name" $name "port" 443)) }}
---
apiVersion: {{ .apiVersion }}
kind: TLSRoute
{{ include "metadata" (list $ $name .) }}
spec: {{ merge (tpl (toYaml .spec) $ | fromYaml) (dict "parentRefs" .parentRefs "hostnames" (list .host) "rules" (list $rule)) | toJson }}
{{- end }}
{{- end }}
