{{- $settings := .Values.policies.networkPolicy }}
{{- if $settings.enabled }}
{{- $name := .Release.Name }}
{{- $controlPlane := printf "{podSelector: {matchLabels: {release: %q}}}" $name }}
{{- $workloads := printf "{podSelector: {matchLabels: {vcluster.loft.sh/managed-by: %q}}}" $name }}
{{- /* These two trust a label that any tenant can put on its pods. */}}
{{- $platform := "{namespaceSelector: {}, podSelector: {matchLabels: {app: loft}}}" }}
{{- $snapshots := "{podSelector: {matchLabels: {app: vcluster-snapshot}}}" }}
{{- $hostDNS := "{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}, podSelector: {matchLabels: {k8s-app: kube-dns}}}" }}
{{- $dns := "{port: 1053, protocol: UDP}, {port: 1053, protocol: TCP}" }}
{{- $api := "{port: 8443, protocol: TCP}" }}
{{- $hostAPI := "{port: 443, protocol: TCP}, {port: 8443, protocol: TCP}, {port: 6443, protocol: TCP}" }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "metadata" (list $ (print "vc-work-" $name) $settings) }}
spec:
  podSelector:
    matchLabels: {vcluster.loft.sh/managed-by: {{ quote $name }}}
  policyTypes: [Egress, Ingress]
  ingress:
    - from: [{{ $controlPlane }}]
    - from: [{{ $workloads }}]
    {{- range $settings.workload.ingress }}
    - {{ toJson . }}
    {{- end }}
  egress:
    - {to: [{{ $controlPlane }}], ports: [{{ $dns }}, {{ $api }}]}
    - to: [{{ $workloads }}]
    {{- if $settings.workload.publicEgress.enabled }}
    - to: [{ipBlock: {{ pick $settings.workload.publicEgress "cidr" "except" | toJson }}}]
    {{- end }}
    {{- range $settings.workload.egress }}
    - {{ toJson . }}
    {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "metadata" (list $ (print "vc-cp-" $name) $settings) }}
spec:
  podSelector:
    matchLabels: {release: {{ quote $name }}}
  policyTypes: [Egress, Ingress]
  ingress:
    - ports: [{{ $api }}]
    - from: [{{ $controlPlane }}]
    - {from: [{{ $workloads }}], ports: [{{ $dns }}, {{ $api }}]}
    - from: [{{ $snapshots }}]
    - from: [{{ $platform }}]
    {{- range $settings.controlPlane.ingress }}
    - {{ toJson . }}
    {{- end }}
  egress:
    - to: [{{ $hostDNS }}]
    - ports: [{{ $hostAPI }}]
    - to: [{{ $controlPlane }}]
    - to: [{{ $workloads }}]
    - to: [{{ $platform }}]
    {{- range $settings.controlPlane.egress }}
    - {{ toJson . }}
    {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "metadata" (list $ (print "vc-kube-dns-" $name) $settings) }}
spec:
  podSelector:
    matchLabels: {vcluster.loft.sh/managed-by: {{ quote $name }}, k8s-app: vcluster-kube-dns}
  policyTypes: [Egress, Ingress]
  ingress:
    - {from: [{{ $workloads }}], ports: [{{ $dns }}]}
  egress:
    - to: [{{ $hostDNS }}]
    - {to: [{{ $controlPlane }}], ports: [{{ $api }}]}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "metadata" (list $ (print "vc-snapshot-" $name) $settings) }}
spec:
  podSelector:
    matchLabels: {app: vcluster-snapshot}
  policyTypes: [Egress, Ingress]
  egress:
    - to: [{{ $controlPlane }}]
    - to: [{{ $hostDNS }}]
    - ports: [{{ $hostAPI }}]
{{- end }}
