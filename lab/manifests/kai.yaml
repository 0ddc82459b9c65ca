# What KAI's chart would have installed. The stand-in schedules from the lab's start, without a chart.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: train}
value: 50
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: build-preemptible}
value: 75
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: build}
value: 100
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: inference}
value: 125
---
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata: {name: default-parent-queue}
spec:
  resources:
    cpu: {quota: 0, limit: -1, overQuotaWeight: 1}
    gpu: {quota: 0, limit: -1, overQuotaWeight: 1}
    memory: {quota: 0, limit: -1, overQuotaWeight: 1}
---
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata: {name: default-queue}
spec:
  parentQueue: default-parent-queue
  resources:
    cpu: {quota: 0, limit: -1, overQuotaWeight: 1}
    gpu: {quota: 0, limit: -1, overQuotaWeight: 1}
    memory: {quota: 0, limit: -1, overQuotaWeight: 1}
---
apiVersion: v1
kind: Namespace
metadata: {name: kai-scheduler}
---
apiVersion: v1
kind: ServiceAccount
metadata: {namespace: kai-scheduler, name: pod-grouper}
---
apiVersion: v1
kind: ServiceAccount
metadata: {namespace: kai-scheduler, name: scheduler}
---
apiVersion: v1
kind: ServiceAccount
metadata: {namespace: kai-scheduler, name: binder}
---
apiVersion: v1
kind: ServiceAccount
metadata: {namespace: kai-scheduler, name: queue-controller}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: kai-scheduler}
rules:
  - {apiGroups: [""], resources: [pods, pods/status, pods/binding, events], verbs: [get, create, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  - {apiGroups: [scheduling.run.ai], resources: ["*"], verbs: [get, create, update, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: kai-scheduler}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kai-scheduler}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:serviceaccounts:kai-scheduler"}]
