apiVersion: management.loft.sh/v1
kind: StackTemplate
metadata:
  name: identity-gateway-regional
spec:
  description: Network policies around a region's apps, and its nginx. The role gives each task's objects.
  parameters:
    - {variable: fences, type: multiline, required: true}
    - {variable: gateway, type: multiline, required: true}
  tasks:
    - name: fences
      app:
        template:
          spec:
            config:
              manifests: "{{ .Values.fences }}"
    - name: gateway
      # Apps trust the gateway's headers, so they are fenced before it serves them, and until it is gone.
      dependsOn: [fences]
      app:
        template:
          spec:
            config:
              manifests: "{{ .Values.gateway }}"
