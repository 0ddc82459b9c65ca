# Prometheus and kube-state-metrics on the host cluster, with what usage.yml needs.
# It discovers no targets, since a tenant could annotate a pod to have forged series scraped.
apiVersion: management.loft.sh/v1
kind: StackTemplate
metadata:
  name: prometheus
spec:
  displayName: Prometheus for usage reports
  parameters:
    - {variable: image, type: string, defaultValue: "quay.io/prometheus/prometheus:v3.14.0"}
    - variable: exporter_image
      type: string
      defaultValue: registry.k8s.io/kube-state-metrics/kube-state-metrics:v2.20.0
    - {variable: retention, type: string, defaultValue: 62d, validation: "^[0-9]+[dwy]$"}
    - {variable: size, type: string, defaultValue: 50Gi}
    - {variable: storage_class, type: string, description: Without it the volume is of the default class.}
    - {variable: rules, type: multiline, description: The text of a rule file.}
    - {variable: audit_target, type: string, description: HOST:PORT of the node_exporter that serves audit.prom.}
    - {variable: alertmanager, type: string, description: HOST:PORT of an Alertmanager.}
  tasks:
    - name: server
      app:
        template:
          spec:
            defaultNamespace: gpufleet-monitoring
            config:
              manifests: |
                apiVersion: v1
                kind: ServiceAccount
                metadata: {name: prometheus}
                ---
                apiVersion: rbac.authorization.k8s.io/v1
                kind: ClusterRole
                metadata: {name: gpufleet-monitoring}
                rules:
                  - {apiGroups: [""], resources: [nodes, pods], verbs: [list, watch]}
                ---
                apiVersion: rbac.authorization.k8s.io/v1
                kind: ClusterRoleBinding
                metadata: {name: gpufleet-monitoring}
                roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpufleet-monitoring}
                subjects:
                  - {kind: ServiceAccount, name: prometheus, namespace: gpufleet-monitoring}
                ---
                apiVersion: v1
                kind: ConfigMap
                metadata: {name: prometheus}
                data:
                  rules.yml: {{ .Values.rules | default "groups: []" | quote }}
                  prometheus.yml: |
                    global: {scrape_interval: 30s}
                    rule_files: [rules.yml]
                    scrape_configs:
                      - job_name: kube-state-metrics
                        static_configs: [{targets: ["127.0.0.1:8080"]}]
                    {{- if .Values.audit_target }}
                      - job_name: audit
                        static_configs: [{targets: [{{ .Values.audit_target | quote }}]}]
                        metric_relabel_configs: [{source_labels: [__name__], regex: gpufleet_.*, action: keep}]
                    {{- end }}
                    {{- if .Values.alertmanager }}
                    alerting:
                      alertmanagers: [{static_configs: [{targets: [{{ .Values.alertmanager | quote }}]}]}]
                    {{- end }}
                ---
                apiVersion: v1
                kind: PersistentVolumeClaim
                metadata: {name: prometheus}
                spec:
                  accessModes: [ReadWriteOnce]
                  resources: {requests: {storage: {{ .Values.size | quote }} } }
                  {{- if .Values.storage_class }}
                  storageClassName: {{ .Values.storage_class | quote }}
                  {{- end }}
                ---
                apiVersion: apps/v1
                kind: Deployment
                metadata: {name: prometheus}
                spec:
                  strategy: {type: Recreate}
                  selector:
                    matchLabels: {app: prometheus}
                  template:
                    metadata:
                      labels: {app: prometheus}
                      annotations:
                        checksum/config: {{ list .Values.rules .Values.audit_target .Values.alertmanager | toJson | sha256sum | quote }}
                    spec:
                      serviceAccountName: prometheus
                      # GPU nodes are drained and change hands, and each minute without a sample is a gap in the bill.
                      tolerations:
                        - {key: gpufleet.io/control-planes, operator: Exists}
                        - {key: node-role.kubernetes.io/control-plane, operator: Exists}
                      affinity:
                        nodeAffinity:
                          requiredDuringSchedulingIgnoredDuringExecution:
                            nodeSelectorTerms:
                              - matchExpressions: [{key: nvidia.com/gpu.present, operator: NotIn, values: ["true"]}]
                      securityContext:
                        runAsNonRoot: true
                        runAsUser: 65534
                        runAsGroup: 65534
                        fsGroup: 65534
                        seccompProfile: {type: RuntimeDefault}
                      containers:
                        - name: prometheus
                          image: {{ .Values.image | quote }}
                          args:
                            - --config.file=/etc/prometheus/prometheus.yml
                            - --storage.tsdb.path=/prometheus
                            - --storage.tsdb.retention.time={{ .Values.retention }}
                          readinessProbe: {httpGet: {path: /-/ready, port: 9090} }
                          resources: {requests: {cpu: 200m, memory: 1Gi} }
                          securityContext: &confined
                            allowPrivilegeEscalation: false
                            capabilities: {drop: [ALL]}
                            readOnlyRootFilesystem: true
                          volumeMounts:
                            - {name: config, mountPath: /etc/prometheus}
                            - {name: data, mountPath: /prometheus}
                        - name: kube-state-metrics
                          image: {{ .Values.exporter_image | quote }}
                          args:
                            - --host=127.0.0.1
                            - --port=8080
                            - --telemetry-host=127.0.0.1
                            - --resources=nodes,pods
                            - --metric-allowlist=kube_pod_container_resource_requests,kube_pod_init_container_resource_requests,kube_pod_init_container_info,kube_pod_init_container_status_running,kube_pod_resourceclaim_info,kube_pod_status_phase,kube_pod_info,kube_pod_annotations,kube_node_labels,kube_node_status_allocatable
                            - --metric-labels-allowlist=nodes=[nvidia.com/gpu.product,nvidia.com/gpu.count,nvidia.com/gpu.memory,nvidia.com/gpu.replicas,kai.scheduler/node-pool,gpufleet.io/tenant,gpufleet.io/held]
                            - --metric-annotations-allowlist=pods=[gpu-fraction,gpu-memory,gpu-fraction-num-devices]
                          resources: {requests: {cpu: 50m, memory: 256Mi} }
                          securityContext: *confined
                      volumes:
                        - {name: config, configMap: {name: prometheus} }
                        - {name: data, persistentVolumeClaim: {claimName: prometheus} }
                ---
                apiVersion: v1
                kind: Service
                metadata:
                  name: prometheus
                  annotations: {gpufleet.io/url: "http://prometheus.gpufleet-monitoring.svc:9090"}
                spec:
                  selector: {app: prometheus}
                  ports: [{name: web, port: 9090}]
      outputs:
        - name: url
          fromResource:
            apiVersion: v1
            kind: Service
            namespace: gpufleet-monitoring
            name: prometheus
            jsonPath: '{.metadata.annotations.gpufleet\.io/url}'
  publishedOutputs:
    - name: url
      fromTask: {task: server, output: url}
