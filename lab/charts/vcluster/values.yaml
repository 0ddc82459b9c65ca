# The vcluster.yaml keys that the lab acts on, with vCluster's defaults. Other keys are accepted and stored.
controlPlane:
  distro:
    k8s:
      version: ""
      image: {registry: ghcr.io, repository: loft-sh/kubernetes, tag: v1.36.0}
      apiServer: {extraArgs: []}
      scheduler: {enabled: false}
      securityContext: {}
      resources:
        requests: {cpu: 40m, memory: 64Mi}
        limits: {cpu: 100m, memory: 256Mi}
  backingStore:
    database:
      embedded: {enabled: false}
      external: {enabled: false}
    etcd:
      embedded: {enabled: false}
      external: {enabled: false}
      deploy:
        enabled: false
        statefulSet:
          image: {registry: registry.k8s.io, repository: etcd, tag: 3.6.8-0}
          highAvailability: {replicas: 1}
          resources:
            requests: {cpu: 20m, memory: 150Mi}
          pods: {labels: {}, annotations: {}}
          scheduling: {podManagementPolicy: Parallel, nodeSelector: {}, tolerations: [], affinity: {}}
          security: {podSecurityContext: {}, containerSecurityContext: {}}
          persistence:
            volumeClaim: {enabled: true, retentionPolicy: Retain, size: 5Gi, storageClass: "", accessModes: [ReadWriteOnce]}
  statefulSet:
    labels: {}
    annotations: {}
    image: {registry: ghcr.io, repository: loft-sh/vcluster-pro, tag: ""}
    highAvailability: {replicas: 1}
    resources:
      requests: {cpu: 200m, memory: 256Mi, ephemeral-storage: 1Gi}
      limits: {memory: 4Gi, ephemeral-storage: 10Gi}
    pods: {labels: {}, annotations: {}}
    scheduling: {podManagementPolicy: Parallel, nodeSelector: {}, tolerations: [], affinity: {}}
    security:
      podSecurityContext: {}
      containerSecurityContext: {runAsUser: 0, runAsGroup: 0, allowPrivilegeEscalation: false}
    persistence:
      volumeClaim: {enabled: auto, retentionPolicy: Retain, size: 5Gi, storageClass: "", accessModes: [ReadWriteOnce]}
  proxy: {extraSANs: []}
  coredns:
    enabled: true
    embedded: false
    deployment:
      replicas: 1
      pods: {labels: {}, annotations: {}}
      nodeSelector: {}
      tolerations: []
      resources:
        requests: {cpu: 20m, memory: 64Mi}
        limits: {cpu: 1000m, memory: 170Mi}
  service:
    enabled: true
    labels: {}
    annotations: {}
    httpsNodePort: 0
    kubeletNodePort: 0
    spec: {type: ClusterIP}
  ingress:
    enabled: false
    host: my-host.com
    pathType: ImplementationSpecific
    labels: {}
    annotations:
      nginx.ingress.kubernetes.io/ssl-passthrough: "true"
      nginx.ingress.kubernetes.io/ssl-redirect: "true"
      nginx.ingress.kubernetes.io/backend-protocol: HTTPS
    spec: {tls: []}
  tlsRoute:
    enabled: false
    apiVersion: gateway.networking.k8s.io/v1
    host: my-host.com
    parentRefs: []
    labels: {}
    annotations: {}
    spec: {}
  advanced:
    defaultImageRegistry: ""
    globalMetadata: {annotations: {}}

exportKubeConfig:
  context: ""
  server: ""
  insecure: false
  serviceAccount: {name: "", namespace: "", clusterRole: ""}
  secret: {name: "", namespace: ""}
  additionalSecrets: []

sync:
  toHost:
    pods:
      enabled: true
      enforceTolerations: []
      runtimeClassName: ""
      priorityClassName: ""
      useSecretsForSATokens: false
    persistentVolumeClaims: {enabled: true}
    services: {enabled: true}
    endpoints: {enabled: true}
    ingresses: {enabled: false}
    networkPolicies: {enabled: false}
    gatewayApi:
      httpRoutes: {enabled: false}
    podDisruptionBudgets: {enabled: false}
    priorityClasses: {enabled: false}
    namespaces: {enabled: false}
  fromHost:
    nodes:
      enabled: false
      clearImageStatus: false
      selector: {all: false, labels: {}}
    runtimeClasses: {enabled: false}
    priorityClasses: {enabled: false}
    storageClasses: {enabled: auto}
    ingressClasses: {enabled: false}
    gateways: {enabled: false}
    customResources: {}

privateNodes:
  enabled: false
  autoNodes: []
  vpn:
    enabled: false
    nodeToNode: {enabled: false}

networking:
  podCIDR: 10.244.0.0/16
  advanced:
    proxyKubelets: {byHostname: true, byIP: true}

rbac:
  role: {enabled: true, extraRules: []}
  clusterRole: {enabled: auto, extraRules: []}

policies:
  resourceQuota:
    enabled: auto
    labels: {}
    annotations: {}
    quota:
      count/configmaps: 100
      count/endpoints: 40
      count/persistentvolumeclaims: 20
      count/pods: 20
      count/secrets: 100
      count/services: 20
      limits.cpu: 20
      limits.ephemeral-storage: 160Gi
      limits.memory: 40Gi
      requests.cpu: 10
      requests.ephemeral-storage: 60Gi
      requests.memory: 20Gi
      requests.storage: 100Gi
      services.loadbalancers: 1
      services.nodeports: 0
    scopes: []
    scopeSelector: {matchExpressions: []}
  limitRange:
    enabled: auto
    labels: {}
    annotations: {}
    default: {cpu: "1", memory: 512Mi, ephemeral-storage: 8Gi}
    defaultRequest: {cpu: 100m, memory: 128Mi, ephemeral-storage: 3Gi}
    min: {}
    max: {}
  networkPolicy:
    enabled: false
    labels: {}
    annotations: {}
    fallbackDns: 8.8.8.8
    controlPlane: {ingress: [], egress: []}
    workload:
      ingress: []
      egress: []
      publicEgress:
        enabled: true
        cidr: 0.0.0.0/0
        except: [100.64.0.0/10, 127.0.0.0/8, 10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16]

experimental:
  syncSettings: {setOwner: true}
  deploy:
    vcluster: {manifests: ""}

telemetry: {enabled: true}
