# An account for onboard-tenant.yml --check, which can write nothing on the host. Apply audit-rbac.yaml first.
# docs/accounts.md says what these rights still allow.
apiVersion: v1
kind: ServiceAccount
metadata: {name: gpufleet-plan, namespace: gpufleet-system}
---
# A plan reads what the audit reads.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: gpufleet-plan}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpufleet-audit}
subjects: [{kind: ServiceAccount, name: gpufleet-plan, namespace: gpufleet-system}]
---
# It also looks for the lock that a killed run has left.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: gpufleet-plan, namespace: gpufleet-system}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: gpufleet-plan, namespace: gpufleet-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpufleet-plan}
subjects: [{kind: ServiceAccount, name: gpufleet-plan, namespace: gpufleet-system}]
