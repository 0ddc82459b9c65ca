apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: topologies.kai.scheduler}
spec:
  group: kai.scheduler
  scope: Cluster
  names: {kind: Topology, plural: topologies}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                levels:
                  type: array
                  maxItems: 16
                  items: {type: object, properties: {nodeLabel: {type: string, maxLength: 316}}}
                  x-kubernetes-validations: [{rule: self == oldSelf, message: field is immutable}]
