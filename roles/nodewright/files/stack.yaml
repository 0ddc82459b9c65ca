apiVersion: management.loft.sh/v1
kind: StackTemplate
metadata:
  name: nodewright
spec:
  displayName: NodeWright
  description: NVIDIA's operator for changing the operating system of nodes.
  tasks:
    - name: operator
      app:
        template:
          spec:
            releaseName: nodewright
            defaultNamespace: nodewright
            wait: true
            config:
              chart:
                name: nodewright
                repoURL: oci://ghcr.io/nvidia/nodewright/charts
                version: v0.21.0
              # Without this hook, an upgrade from the chart's old name fails on an immutable selector.
              values: |
                selectorMigration:
                  enabled: true
