apiVersion: management.loft.sh/v1
kind: StackTemplate
metadata:
  name: gpu-operator
spec:
  description: The GPU Operator. The role gives the version and the values.
  tasks:
    - name: chart
      app:
        template:
          spec:
            releaseName: gpu-operator
            defaultNamespace: gpu-operator
            # Ready pods prove too little, so the role waits by its own rule.
            wait: false
            config:
              chart:
                name: gpu-operator
                repoURL: https://helm.ngc.nvidia.com/nvidia
