# The smallest useful Stack: the second task starts once the first is Healthy, and reads its output.
apiVersion: management.loft.sh/v1
kind: StackTemplate
metadata:
  name: tools
spec:
  displayName: Tenant tools
  parameters:
    - variable: greeting
      description: What the tenant's users see first.
      type: string
      defaultValue: Welcome to your cluster
  tasks:
    - name: settings
      app:
        template:
          spec:
            defaultNamespace: tools
            config:
              manifests: |
                apiVersion: v1
                kind: ConfigMap
                metadata:
                  name: settings
                data:
                  greeting: {{ .Values.greeting | quote }}
      outputs:
        - name: greeting
          fromResource:
            apiVersion: v1
            kind: ConfigMap
            namespace: tools
            name: settings
            jsonPath: "{.data.greeting}"
    - name: welcome
      dependsOn: [settings]
      app:
        template:
          spec:
            defaultNamespace: tools
            config:
              manifests: |
                apiVersion: v1
                kind: ConfigMap
                metadata:
                  name: welcome
                data:
                  motd: {{ .Outputs.settings.greeting | quote }}
  publishedOutputs:
    - name: greeting
      fromTask: {task: settings, output: greeting}
