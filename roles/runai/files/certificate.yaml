apiVersion: management.loft.sh/v1
kind: StackTemplate
metadata:
  name: runai-certificate
spec:
  description: The control plane's certificate, which cert-manager issues and renews.
  parameters:
    - {variable: domain, required: true}
    - {variable: clusterIssuer, description: The name of a ClusterIssuer that exists.}
    - {variable: issuer, description: "Or else the spec of an Issuer to make, as JSON."}
  tasks:
    - name: certificate
      app:
        template:
          spec:
            defaultNamespace: runai-backend
            config:
              manifests: |
                apiVersion: cert-manager.io/v1
                kind: Certificate
                metadata:
                  name: runai-backend-tls
                spec:
                  secretName: runai-backend-tls
                  dnsNames: [{{ .Values.domain | quote }}]
                  issuerRef:
                    kind: {{ if .Values.clusterIssuer }}ClusterIssuer{{ else }}Issuer{{ end }}
                    name: {{ .Values.clusterIssuer | default "runai" | quote }}
                {{- if not .Values.clusterIssuer }}
                ---
                apiVersion: cert-manager.io/v1
                kind: Issuer
                metadata:
                  name: runai
                spec: {{ .Values.issuer }}
                {{- end }}
