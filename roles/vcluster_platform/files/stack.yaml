apiVersion: management.loft.sh/v1
kind: StackTemplate
metadata:
  name: vcluster-platform
spec:
  description: VCluster Platform. The role gives the version and the values.
  tasks:
    - name: chart
      app:
        template:
          spec:
            releaseName: vcluster-platform
            defaultNamespace: vcluster-platform
            # Ready pods prove too little, so the role waits by its own rule.
            wait: false
            config:
              chart:
                name: vcluster-platform
                repoURL: https://charts.loft.sh
