apiVersion: management.loft.sh/v1
kind: StackTemplate
metadata:
  name: runai-gpu-placeholder
spec:
  description: >-
    For a tenant on the host's nodes. Run:ai starts only where it finds a DCGM exporter's Service. This one leads
    nowhere, since the host's exporter would show every tenant's GPUs.
  tasks:
    - name: exporter
      app:
        template:
          spec:
            defaultNamespace: gpu-operator
            config:
              manifests: |
                apiVersion: v1
                kind: Service
                metadata:
                  name: nvidia-dcgm-exporter
                  labels: {app: nvidia-dcgm-exporter}
                spec:
                  ports: [{name: gpu-metrics, port: 9400}]
