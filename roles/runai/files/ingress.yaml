apiVersion: management.loft.sh/v1
kind: StackTemplate
metadata:
  name: runai-ingress
spec:
  description: The ingress controller in front of Run:ai, for a cluster that has none.
  parameters:
    - {variable: namespace, required: true}
    - {variable: addresses, description: "Nodes' addresses to answer on in place of a load balancer's, as JSON."}
  tasks:
    - name: ingress
      app:
        template:
          spec:
            releaseName: runai-ingress
            defaultNamespace: "{{ .Values.namespace }}"
            config:
              chart:
                name: ingress-nginx
                version: 4.15.1
                repoURL: https://kubernetes.github.io/ingress-nginx
              values: |
                fullnameOverride: runai-ingress
                controller:
                  {{- if .Values.addresses }}
                  service: {type: ClusterIP, enableHttp: false, externalIPs: {{ .Values.addresses }}}
                  {{- else }}
                  service: {type: LoadBalancer}
                  {{- end }}
