apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: podgroups.scheduling.run.ai}
spec:
  group: scheduling.run.ai
  scope: Namespaced
  names: {kind: PodGroup, plural: podgroups}
  versions:
    - name: v2alpha2
      served: true
      storage: true
      subresources: {status: {}}
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
