{{- $account := print "vc-" .Release.Name }}
{{- $read := list "get" "list" "watch" }}
{{- $write := concat $read (list "create" "update" "patch" "delete") }}
{{- range list $account (print "vc-workload-" .Release.Name) }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "metadata" (list $ . dict) }}
{{- end }}

{{- if .Values.rbac.role.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "metadata" (list $ $account dict) }}
rules:
  - {apiGroups: [""], resources: [pods, secrets, configmaps, services, endpoints, persistentvolumeclaims], verbs: {{ toJson $write }}}
  - {apiGroups: [""], resources: [pods/status, pods/ephemeralcontainers], verbs: [update, patch]}
  - {apiGroups: [""], resources: [pods/log, events], verbs: {{ toJson $read }}}
  - {apiGroups: [apps], resources: [statefulsets, deployments, replicasets], verbs: {{ toJson $read }}}
  {{- if .Values.sync.toHost.podDisruptionBudgets.enabled }}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: {{ toJson $write }}}
  {{- end }}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: {{ toJson $write }}}
  {{- range $kind := list "ingresses" "networkPolicies" }}
  {{- if (get $.Values.sync.toHost $kind).enabled }}
  - {apiGroups: [networking.k8s.io], resources: [{{ lower $kind }}], verbs: {{ toJson $write }}}
  {{- end }}
  {{- end }}
  {{- if .Values.sync.toHost.gatewayApi.httpRoutes.enabled }}
  - {apiGroups: [gateway.networking.k8s.io], resources: [httproutes], verbs: {{ toJson $write }}}
  {{- end }}
  {{- range .Values.rbac.role.extraRules }}
  - {{ toJson . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "metadata" (list $ $account dict) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $account }}}
subjects: [{kind: ServiceAccount, name: {{ $account }}, namespace: {{ quote .Release.Namespace }}}]
{{- end }}

{{- $rules := default list .Values.rbac.clusterRole.extraRules }}
{{- range $kind, $group := dict "nodes" "" "runtimeClasses" "node.k8s.io" "priorityClasses" "scheduling.k8s.io" "storageClasses" "storage.k8s.io" "ingressClasses" "networking.k8s.io" "gateways" "gateway.networking.k8s.io" }}
{{- if eq (toString (get $.Values.sync.fromHost $kind).enabled) "true" }}
{{- $rules = append $rules (dict "apiGroups" (list $group) "resources" (list (lower $kind)) "verbs" $read) }}
{{- end }}
{{- end }}
{{- range $name, $settings := .Values.sync.fromHost.customResources }}
{{- $parts := splitn "." 2 (first (splitList "/" $name)) }}
{{- $rules = append $rules (dict "apiGroups" (list $parts._1) "resources" (list $parts._0) "verbs" $read) }}
{{- $rules = append $rules (dict "apiGroups" (list "apiextensions.k8s.io") "resources" (list "customresourcedefinitions") "verbs" $read) }}
{{- end }}
{{- $wanted := toString .Values.rbac.clusterRole.enabled }}
{{- if or (eq $wanted "true") (and (eq $wanted "auto") $rules) }}
{{- $name := printf "%s-v-%s" $account .Release.Namespace | trunc 63 | trimSuffix "-" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "metadata" (list $ $name (dict "clusterScoped" true)) }}
rules: {{ toJson $rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "metadata" (list $ $name (dict "clusterScoped" true)) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $account }}, namespace: {{ quote .Release.Namespace }}}]
{{- end }}
