apiVersion: management.loft.sh/v1
kind: StackTemplate
metadata:
  name: network-operator
spec:
  description: The Network Operator. The role gives the version and the values.
  tasks:
    - name: chart
      app:
        template:
          spec:
            releaseName: network-operator
            defaultNamespace: network-operator
            # Ready pods prove too little, so the role waits by its own rule.
            wait: false
            config:
              chart:
                name: network-operator
                repoURL: https://helm.ngc.nvidia.com/nvidia
