apiVersion: management.loft.sh/v1
kind: StackTemplate
metadata:
  name: runai-control-plane
spec:
  description: >-
    Run:ai's control plane, central or dedicated. It reads the Secrets runai-reg-creds, runai-backend-tls,
    runai-ca-cert and runai-control-plane-admin, which the role writes first.
  parameters:
    - {variable: version, required: true}
    - {variable: domain, required: true}
    - {variable: ingressClass, required: true}
    - {variable: storageClass, description: Empty for the cluster's default.}
    - {variable: username, required: true}
    - {variable: ownAuthority, type: boolean, description: Whether the certificate is from no public authority.}
  tasks:
    - name: control-plane
      app:
        template:
          spec:
            releaseName: runai-backend
            defaultNamespace: runai-backend
            config:
              chart:
                name: control-plane
                version: "{{ .Values.version }}"
                repoURL: https://runai.jfrog.io/artifactory/cp-charts-prod
              values: |
                global:
                  domain: {{ .Values.domain | quote }}
                  customCA: {enabled: {{ .Values.ownAuthority }}}
                  ingress: {ingressClass: {{ .Values.ingressClass | quote }}}
                  {{- if .Values.storageClass }}
                  storageClass: {{ .Values.storageClass | quote }}
                  {{- end }}
                tenantsManager:
                  config:
                    adminUsername: {{ .Values.username | quote }}
                    existingSecret: runai-control-plane-admin
                    secretKeys: {adminPasswordKey: password}
