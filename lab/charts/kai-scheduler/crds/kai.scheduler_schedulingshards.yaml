apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: schedulingshards.kai.scheduler}
spec:
  group: kai.scheduler
  scope: Cluster
  names: {kind: SchedulingShard, plural: schedulingshards}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
