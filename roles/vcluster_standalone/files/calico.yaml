apiVersion: management.loft.sh/v1
kind: StackTemplate
metadata:
  name: calico
spec:
  displayName: Calico
  description: A network plugin that enforces NetworkPolicy.
  tasks:
    - name: calico
      app:
        template:
          spec:
            releaseName: calico
            defaultNamespace: tigera-operator
            wait: true
            config:
              chart:
                name: tigera-operator
                repoURL: https://docs.tigera.io/calico/charts
                version: v3.31.7
