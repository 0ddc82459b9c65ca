apiVersion: management.loft.sh/v1
kind: StackTemplate
metadata:
  name: kai-scheduler
spec:
  description: KAI Scheduler. The role gives the version and the values.
  tasks:
    - name: chart
      app:
        template:
          spec:
            releaseName: kai-scheduler
            defaultNamespace: kai-scheduler
            # Ready pods prove too little, so the role waits by its own rule.
            wait: false
            config:
              chart:
                name: kai-scheduler
                repoURL: oci://ghcr.io/kai-scheduler/kai-scheduler
