apiVersion: management.loft.sh/v1
kind: StackTemplate
metadata:
  name: identity-gateway-central
spec:
  description: The store of logins, and oauth2-proxy behind nginx. The role gives each task's objects.
  parameters:
    - {variable: store, type: multiline, required: true}
    - {variable: gateway, type: multiline, required: true}
  tasks:
    - name: store
      app:
        template:
          spec:
            config:
              manifests: "{{ .Values.store }}"
    - name: gateway
      # oauth2-proxy exits at its start if the store is down.
      dependsOn: [store]
      app:
        template:
          spec:
            config:
              manifests: "{{ .Values.gateway }}"
