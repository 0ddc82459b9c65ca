__nodewright_values:
  imagePullSecret: "{{ nodewright_image_pull_secret }}"
  webhook:
    removalImage: "{{ nodewright_kubectl_image }}"
  controllerManager:
    selectors: "{{ nodewright_node_selector }}"
    tolerations: "{{ nodewright_tolerations }}"
    manager:
      image: {repository: "{{ nodewright_operator_image }}"}
      agent: {repository: "{{ nodewright_agent_image }}"}
      env: {pauseImage: "{{ nodewright_pause_image }}"}
__nodewright_is_ours: >-
  {{ __nodewright_now.operator.namespace | default('') == nodewright_namespace
     and __nodewright_now.operator.release == nodewright_release_name }}
