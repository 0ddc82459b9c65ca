{{- $open := "{type: object, x-kubernetes-preserve-unknown-fields: true}" }}
{{- $list := printf "{type: array, items: %s}" $open }}
{{- range $word := .Values.lab.groups }}
{{- $new := eq $word "nodewright" }}
{{- range $kind, $plural := dict (ternary "NodeWright" "Skyhook" $new) (printf "%ss" $word) "DeploymentPolicy" "deploymentpolicies" }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ $plural }}.{{ $word }}.nvidia.com
  {{- if $new }}
  annotations: {helm.sh/resource-policy: keep}
  {{- end }}
spec:
  group: {{ $word }}.nvidia.com
  scope: Cluster
  names: {kind: {{ $kind }}, plural: {{ $plural }}}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            status: {{ $open }}
            spec:
              type: object
              properties:
                {{- if eq $kind "DeploymentPolicy" }}
                default: {{ $open }}
                compartments: {{ $list }}
                resetBatchStateOnCompletion: {type: boolean, default: true}
                {{- else }}
                nodeSelectors: {{ $open }}
                podNonInterruptLabels: {{ $open }}
                interruptionBudget: {{ $open }}
                deploymentPolicy: {type: string}
                deploymentPolicyOptions: {{ $open }}
                additionalTolerations: {{ $list }}
                priority: {type: integer, default: 200}
                sequencing: {type: string, default: node}
                serial: {type: boolean, default: false}
                runtimeRequired: {type: boolean, default: false}
                autoTaintNewNodes: {type: boolean, default: false}
                {{- if $new }}
                runtimeRequiredCordonAfter: {type: boolean, default: false}
                drainConfig:
                  type: object
                  properties:
                    disableEviction: {type: boolean, default: false}
                    deleteEmptyDirData: {type: boolean, default: true}
                    force: {type: boolean, default: true}
                    ignoreDaemonSets: {type: boolean, default: true}
                    timeout: {type: string}
                    gracePeriod: {type: string}
                {{- end }}
                packages:
                  type: object
                  additionalProperties:
                    type: object
                    required: [image, version]
                    properties:
                      {{- range list "name" "version" "image" "containerSHA" "agentImageOverride" "gracefulShutdown" }}
                      {{ . }}: {type: string}
                      {{- end }}
                      {{- range list "interrupt" "configMap" "configInterrupts" "dependsOn" "resources" }}
                      {{ . }}: {{ $open }}
                      {{- end }}
                      env: {{ $list }}
                      {{- if $new }}
                      stageTimeout: {type: string}
                      uninstall:
                        type: object
                        properties:
                          enabled: {type: boolean, default: false}
                          apply: {type: boolean, default: false}
                      {{- end }}
                {{- end }}
{{- end }}
{{- end }}
