apiVersion: management.loft.sh/v1
kind: StackTemplate
metadata:
  name: runai-cluster
spec:
  description: >-
    The components of Run:ai 3 in a registered cluster. They read Secret runai-ca-cert, which the role writes first.
  parameters:
    - {variable: version, required: true}
    - {variable: domain, required: true, description: The control plane's.}
    - {variable: clusterDomain, required: true}
    - {variable: uid, required: true}
    - {variable: bootstrapToken, type: password, required: true}
    - {variable: ingressClass, required: true}
    - {variable: ownAuthority, type: boolean, description: Whether the certificate is from no public authority.}
    - {variable: onHostNodes, type: boolean, description: Whether the GPU Operator runs outside this cluster.}
    - {variable: pullSecret, type: boolean, description: Whether the images need Secret runai-reg-creds.}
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
                version: 88.6.5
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
                repoURL: https://helm.ngc.nvidia.com/nvidia/runai-oss
              values: |
                cluster:
                  uid: {{ .Values.uid | quote }}
                  url: {{ .Values.clusterDomain | quote }}
                controlPlane:
                  url: {{ .Values.domain | quote }}
                  bootstrapToken: {{ .Values.bootstrapToken | quote }}
                global:
                  customCA: {enabled: {{ .Values.ownAuthority }}}
                  {{- if .Values.pullSecret }}
                  additionalImagePullSecrets: [runai-reg-creds]
                  {{- end }}
                clusterConfig:
                  global:
                    ingress: {ingressClass: {{ .Values.ingressClass | quote }}}
                    {{- if .Values.onHostNodes }}
                    nvidiaDcgmExporter: {installedFromGpuOperator: false, namespace: gpu-operator}
                    {{- end }}
