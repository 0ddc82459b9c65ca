apiVersion: management.loft.sh/v1
kind: StackTemplate
metadata:
  name: runai-cluster
spec:
  description: >-
    Run:ai's components in a registered cluster. They read the Secrets runai-reg-creds and runai-ca-cert, which the
    role writes first.
  parameters:
    - {variable: version, required: true}
    - {variable: domain, required: true, description: The control plane's.}
    - {variable: clusterDomain, required: true}
    - {variable: uid, required: true}
    - {variable: clientSecret, type: password, required: true}
    - {variable: ingressClass, required: true}
    - {variable: ownAuthority, type: boolean, description: Whether the certificate is from no public authority.}
    - {variable: onHostNodes, type: boolean, description: Whether the GPU Operator runs outside this cluster.}
  tasks:
    - name: prometheus
      app:
        template:
          spec:
            releaseName: kube-prometheus-stack
            defaultNamespace: monitoring
            config:
              chart:
                name: kube-prometheus-stack
                version: 87.17.0
                repoURL: https://prometheus-community.github.io/helm-charts
              # Only the operator, under the name that Run:ai looks for. Run:ai brings its own Prometheus.
              values: |
                fullnameOverride: kube-prometheus-stack
                alertmanager: {enabled: false}
                grafana: {enabled: false}
                nodeExporter: {enabled: false}
                prometheus: {enabled: false}
    - name: cluster
      dependsOn: [prometheus]
      app:
        template:
          spec:
            releaseName: runai-cluster
            defaultNamespace: runai
            config:
              chart:
                name: runai-cluster
                version: "{{ .Values.version }}"
                repoURL: https://runai.jfrog.io/artifactory/api/helm/run-ai-charts
              values: |
                cluster:
                  uid: {{ .Values.uid | quote }}
                  url: {{ .Values.clusterDomain | quote }}
                controlPlane:
                  url: {{ .Values.domain | quote }}
                  clientSecret: {{ .Values.clientSecret | quote }}
                global:
                  customCA: {enabled: {{ .Values.ownAuthority }}}
                clusterConfig:
                  global:
                    ingress: {ingressClass: {{ .Values.ingressClass | quote }}}
                    {{- if .Values.onHostNodes }}
                    nvidiaDcgmExporter: {installedFromGpuOperator: false, namespace: gpu-operator}
                    {{- end }}
