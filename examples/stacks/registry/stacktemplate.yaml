# A service on the host cluster, whose address is known only once it exists.
apiVersion: management.loft.sh/v1
kind: StackTemplate
metadata:
  name: registry
spec:
  displayName: Shared image registry
  parameters:
    - {variable: image, type: string, defaultValue: "registry:3.0.0"}
  tasks:
    - name: server
      app:
        template:
          spec:
            defaultNamespace: registry
            config:
              manifests: |
                apiVersion: apps/v1
                kind: Deployment
                metadata:
                  name: registry
                spec:
                  selector:
                    matchLabels: {app: registry}
                  template:
                    metadata:
                      labels: {app: registry}
                    spec:
                      containers:
                        - name: registry
                          image: {{ .Values.image | quote }}
                ---
                apiVersion: v1
                kind: Service
                metadata:
                  name: registry
                spec:
                  selector: {app: registry}
                  ports:
                    - port: 5000
      outputs:
        - name: address
          fromResource:
            apiVersion: v1
            kind: Service
            namespace: registry
            name: registry
            jsonPath: "{.spec.clusterIP}"
  publishedOutputs:
    - name: address
      fromTask: {task: server, output: address}
