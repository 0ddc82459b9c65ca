apiVersion: apps/v1
kind: Deployment
metadata: {name: loft}
spec:
  selector:
    matchLabels: {app: loft, release: {{ .Release.Name }}}
  strategy: {type: Recreate}
  template:
    metadata:
      labels: {app: loft, release: {{ .Release.Name }}}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      containers:
        - name: manager
          image: {{ .Values.imageRef.registry }}/loft-sh/vcluster-platform:{{ .Chart.Version }}
          env:
            - {name: ADMIN_USERNAME, value: {{ quote .Values.admin.username }}}
            {{- if .Values.admin.passwordSecretRef.name }}
            - {name: LOFT_ADMIN_PASSWORD, valueFrom: {secretKeyRef: {{ toJson .Values.admin.passwordSecretRef }}}}
            {{- else }}
            - {name: ADMIN_PASSWORD_HASH, value: {{ sha256sum .Values.admin.password | quote }}}
            {{- end }}
            {{- range $name, $source := .Values.envValueFrom }}
            - {name: {{ $name }}, valueFrom: {{ toJson $source }}}
            {{- end }}
            {{- range $name, $value := .Values.env }}
            - {name: {{ $name }}, value: {{ quote $value }}}
            {{- end }}
---
apiVersion: v1
kind: Secret
metadata: {name: loft-manager-config}
data: {config: {{ toYaml .Values.config | b64enc }}}
---
apiVersion: v1
kind: Service
metadata: {name: loft}
spec:
  type: {{ .Values.service.type }}
  selector: {app: loft, release: {{ .Release.Name }}}
  ports: [{name: https, port: 443, targetPort: 10443}]
---
apiVersion: v1
kind: Service
metadata: {name: loft-apiservice}
spec:
  selector: {app: loft, release: {{ .Release.Name }}}
  ports: [{name: apiservice, port: 443, targetPort: 8443}]
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.management.loft.sh}
spec:
  group: management.loft.sh
  version: v1
  groupPriorityMinimum: 10000
  versionPriority: 1000
  service: {name: loft-apiservice, namespace: {{ .Release.Namespace }}}
  insecureSkipTLSVerify: true
{{- if .Values.ingress.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: loft-ingress}
spec:
  ingressClassName: {{ .Values.ingress.ingressClass }}
  tls: [{hosts: [{{ quote .Values.ingress.host }}], secretName: {{ .Values.ingress.tls.secret }}}]
  rules:
    - host: {{ quote .Values.ingress.host }}
      http:
        paths: [{path: /, pathType: ImplementationSpecific, backend: {service: {name: loft, port: {number: 443}}}}]
{{- end }}
