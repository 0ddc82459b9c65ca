apiVersion: management.loft.sh/v1
kind: StackTemplate
metadata:
  name: runai-control-plane
spec:
  description: >-
    The control plane of Run:ai 3, central or dedicated. It reads the Secrets runai-backend-tls, runai-ca-cert and
    runai-control-plane-admin, which the role writes first.
  parameters:
    - {variable: version, required: true}
    - {variable: domain, required: true}
    - {variable: ingressClass, required: true}
    - {variable: storageClass, description: Empty for the cluster's default.}
    - {variable: username, required: true}
    - {variable: ownAuthority, type: boolean, description: Whether the certificate is from no public authority.}
    - {variable: pullSecret, type: boolean, description: Whether the images need Secret runai-reg-creds.}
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
                repoURL: https://helm.ngc.nvidia.com/nvidia/runai-oss
              # The cluster service would hand the pull Secret to every cluster, whose administrators could read it.
              values: |
                global:
                  domain: {{ .Values.domain | quote }}
                  customCA: {enabled: {{ .Values.ownAuthority }}}
                  ingress: {ingressClass: {{ .Values.ingressClass | quote }}}
                  {{- if .Values.storageClass }}
                  storageClass: {{ .Values.storageClass | quote }}
                  {{- end }}
                  {{- if .Values.pullSecret }}
                  imagePullSecrets: [{name: runai-reg-creds}]
                  {{- end }}
                clusterService:
                  config:
                    imagePullSecret: {enabled: false}
                tenantsManager:
                  config:
                    adminUsername: {{ .Values.username | quote }}
                    existingSecret: runai-control-plane-admin
                    secretKeys: {adminPasswordKey: password}
