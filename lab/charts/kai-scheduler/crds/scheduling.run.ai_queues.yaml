# Typed in full, since we write its every field.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: queues.scheduling.run.ai}
spec:
  group: scheduling.run.ai
  scope: Cluster
  names: {kind: Queue, plural: queues}
  versions:
    - name: v2
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Parent, type: string, jsonPath: .spec.parentQueue}
        - {name: GPU quota, type: number, jsonPath: .spec.resources.gpu.quota}
        - {name: GPU limit, type: number, jsonPath: .spec.resources.gpu.limit}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                displayName: {type: string}
                parentQueue: {type: string}
                priority: {type: integer}
                preemptMinRuntime: {type: string}
                reclaimMinRuntime: {type: string}
                resources:
                  type: object
                  properties:
                    cpu: &share
                      type: object
                      properties: {quota: {type: number}, limit: {type: number}, overQuotaWeight: {type: number}}
                    gpu: *share
                    memory: *share
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
