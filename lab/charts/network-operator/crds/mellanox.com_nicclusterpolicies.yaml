apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: nicclusterpolicies.mellanox.com}
spec:
  group: mellanox.com
  scope: Cluster
  names: {kind: NicClusterPolicy, plural: nicclusterpolicies}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
