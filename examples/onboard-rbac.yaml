# An account for every playbook but site.yml on the host cluster. docs/accounts.md says what these rights still allow.
apiVersion: v1
kind: Namespace
metadata: {name: gpufleet-system}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: gpufleet-onboard, namespace: gpufleet-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: gpufleet-onboard}
# Add the kinds that your Helm values install. A missing right stops the run with its name.
rules:
  - apiGroups: [""]
    resources: [configmaps, limitranges, namespaces, resourcequotas, secrets, serviceaccounts, services]
    verbs: &write [get, list, watch, create, update, patch, delete]
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, delete, deletecollection]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [""], resources: [events, persistentvolumes], verbs: &read [get, list, watch]}
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [create, patch, delete]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [pods/exec, pods/portforward], verbs: [get, create]}
  - {apiGroups: [""], resources: [pods/log, services/proxy], verbs: [get]}
  - {apiGroups: [apps], resources: [deployments, statefulsets], verbs: *write}
  - {apiGroups: [apps], resources: [daemonsets], verbs: *read}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, create, delete]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: *write}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: *write}
  - {apiGroups: [networking.k8s.io], resources: [ingresses, networkpolicies], verbs: *write}
  - {apiGroups: [networking.k8s.io], resources: [ingressclasses], verbs: *read}
  - {apiGroups: [gateway.networking.k8s.io], resources: [httproutes, tlsroutes], verbs: *write}
  - {apiGroups: [gateway.networking.k8s.io], resources: [gatewayclasses, gateways, referencegrants], verbs: *read}
  - {apiGroups: [route.openshift.io], resources: [routes], verbs: *write}
  - {apiGroups: [route.openshift.io], resources: [routes/custom-host], verbs: [create]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: *read}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: *read}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get, list, watch, patch]}
  - {apiGroups: [scheduling.run.ai], resources: [queues], verbs: *write}
  - {apiGroups: [kai.scheduler], resources: [schedulingshards, topologies], verbs: *read}
  - {apiGroups: [scheduling.run.ai], resources: [podgroups], verbs: *read}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: *read}
  - {apiGroups: [nvidia.com], resources: [clusterpolicies], verbs: *read}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: *read}
  - {apiGroups: [mellanox.com], resources: [nicclusterpolicies], verbs: *read}
  - apiGroups: [nodewright.nvidia.com, skyhook.nvidia.com]
    resources: [deploymentpolicies, nodewrights, skyhooks]
    verbs: *write
  - apiGroups: [nodewright.nvidia.com, skyhook.nvidia.com]
    resources: [nodewrights/status, skyhooks/status]
    verbs: [patch]
  - {apiGroups: [management.loft.sh], resources: [virtualclusterinstances], verbs: [get, list, create, delete]}
  - {apiGroups: [management.loft.sh], resources: [projects, virtualclusterinstances/accesskey], verbs: [get]}
  - {apiGroups: [management.loft.sh], resources: [selves], verbs: [create]}
  # Without bind and escalate, so it can grant only what it holds.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings, clusterroles, rolebindings, roles]
    verbs: *write
  - apiGroups: [admissionregistration.k8s.io]
    resources: &policies [validatingadmissionpolicies, validatingadmissionpolicybindings]
    verbs: [get, create]
  - apiGroups: [admissionregistration.k8s.io]
    resources: *policies
    resourceNames: [tenants.gpufleet.io, nodes.gpufleet.io, images.gpufleet.io]
    verbs: [update]
  - apiGroups: [admissionregistration.k8s.io]
    resources: *policies
    resourceNames: [datasets.gpufleet.io]
    verbs: [update, delete]
  - apiGroups: [admissionregistration.k8s.io]
    resources: &mutating [mutatingadmissionpolicies, mutatingadmissionpolicybindings]
    verbs: [get, list, create]
  - apiGroups: [admissionregistration.k8s.io]
    resources: *mutating
    resourceNames: [gangs.gpufleet.io, borrowing.gpufleet.io]
    verbs: [update]
  - apiGroups: [admissionregistration.k8s.io]
    resources: *mutating
    resourceNames: [new-nodes.gpufleet.io]
    verbs: [update, delete]

  # No playbook uses the rest. vCluster's chart grants them to each tenant's syncer.
  - apiGroups: [""]
    resources: [endpoints, persistentvolumeclaims, pods, pods/attach, pods/exec, pods/portforward]
    verbs: *write
  - {apiGroups: [""], resources: [pods/ephemeralcontainers, pods/resize, pods/status], verbs: [update, patch]}
  - {apiGroups: [""], resources: [nodes/status, pods/log], verbs: *read}
  - {apiGroups: [""], resources: [nodes/metrics, nodes/proxy, nodes/stats], verbs: [get]}
  - {apiGroups: [""], resources: [endpoints/restricted], verbs: [create]}
  - {apiGroups: ["", events.k8s.io], resources: [events], verbs: [get, list, watch, create]}
  - {apiGroups: [apps], resources: [replicasets], verbs: [get, list, watch, update, patch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: *write}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: *write}
  - {apiGroups: [storage.k8s.io], resources: [csidrivers, csinodes, csistoragecapacities], verbs: *read}
  - {apiGroups: [cluster.loft.sh, storage.loft.sh], resources: [features, virtualclusters], verbs: *read}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: gpufleet-onboard}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpufleet-onboard}
subjects: [{kind: ServiceAccount, name: gpufleet-onboard, namespace: gpufleet-system}]
