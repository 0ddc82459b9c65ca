apiVersion: management.loft.sh/v1
kind: StackTemplate
metadata:
  name: runai-cert-manager
spec:
  description: cert-manager, for a cluster that has none.
  tasks:
    - name: cert-manager
      app:
        template:
          spec:
            releaseName: cert-manager
            defaultNamespace: cert-manager
            config:
              chart:
                name: cert-manager
                version: v1.18.2
                repoURL: https://charts.jetstack.io
              values: |
                crds: {enabled: true}
