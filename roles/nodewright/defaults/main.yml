# meta/argument_specs.yml describes these.
nodewright_state: present
nodewright_namespace: nodewright
nodewright_release_name: nodewright
nodewright_version: v0.21.0
nodewright_chart: {}
nodewright_operator_image: ghcr.io/nvidia/nodewright/operator
nodewright_agent_image: ghcr.io/nvidia/nodewright/agent
nodewright_kubectl_image: docker.io/alpine/kubectl
nodewright_pause_image: registry.k8s.io/pause:3.10
nodewright_image_pull_secrets: []
nodewright_node_selector: {}
nodewright_tolerations:
  - {key: gpufleet.io/control-planes, operator: Exists, effect: NoSchedule}
  # Or the operator could not start on the nodes whose taint it is there to lift.
  - {key: nodewright.nvidia.com, operator: Exists, effect: NoSchedule}
nodewright_values: {}
nodewright_adopt: false
nodewright_wait: true
nodewright_timeout: 600
