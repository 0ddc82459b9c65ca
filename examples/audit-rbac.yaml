# An account for audit.yml on the host cluster. docs/accounts.md says what these rights still allow.
apiVersion: v1
kind: ServiceAccount
metadata: {name: gpufleet-audit, namespace: gpufleet-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: gpufleet-audit}
# Add the kinds that your Helm values or the host's Stacks install. A missing right is a finding that names it.
rules:
  - apiGroups: [""]
    resources:
      - configmaps
      - endpoints
      - limitranges
      - namespaces
      - nodes
      - persistentvolumeclaims
      - persistentvolumes
      - pods
      - resourcequotas
      - secrets
      - serviceaccounts
      - services
    verbs: &read [get, list]
  - {apiGroups: [apps], resources: [daemonsets, deployments, statefulsets], verbs: *read}
  - {apiGroups: [batch], resources: [jobs], verbs: *read}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: *read}
  - {apiGroups: [networking.k8s.io], resources: [ingressclasses, ingresses, networkpolicies], verbs: *read}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: *read}
  - {apiGroups: [gateway.networking.k8s.io], resources: [httproutes, tlsroutes], verbs: *read}
  - {apiGroups: [route.openshift.io], resources: [routes], verbs: *read}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: *read}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: *read}
  - {apiGroups: [scheduling.run.ai], resources: [podgroups, queues], verbs: *read}
  - {apiGroups: [kai.scheduler], resources: [schedulingshards, topologies], verbs: *read}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: *read}
  - {apiGroups: [nfd.k8s-sigs.io], resources: [nodefeaturerules], verbs: *read}
  - {apiGroups: [nvidia.com], resources: [clusterpolicies], verbs: *read}
  - apiGroups: [nodewright.nvidia.com, skyhook.nvidia.com]
    resources: [deploymentpolicies, nodewrights, skyhooks]
    verbs: *read
  - {apiGroups: [management.loft.sh], resources: [projects, virtualclusterinstances], verbs: *read}
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings, clusterroles, rolebindings, roles]
    verbs: *read
  - apiGroups: [admissionregistration.k8s.io]
    resources:
      - mutatingadmissionpolicies
      - mutatingadmissionpolicybindings
      - validatingadmissionpolicies
      - validatingadmissionpolicybindings
    verbs: *read
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: gpufleet-audit}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpufleet-audit}
subjects: [{kind: ServiceAccount, name: gpufleet-audit, namespace: gpufleet-system}]
---
# For the dry runs. Bind it in each tenant's namespace: across the cluster it would give every account's rights.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: gpufleet-audit-probe}
rules:
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [impersonate]}
---
# For the network probe. Without the rest of this file, the audit reports the last stored result.
apiVersion: v1
kind: Namespace
metadata:
  name: gpufleet-network-probe
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: gpufleet-audit, namespace: gpufleet-network-probe}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [watch, create, delete]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create, patch]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: gpufleet-audit, namespace: gpufleet-network-probe}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpufleet-audit}
subjects: [{kind: ServiceAccount, name: gpufleet-audit, namespace: gpufleet-system}]
