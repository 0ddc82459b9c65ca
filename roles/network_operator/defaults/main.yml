# meta/argument_specs.yml describes these.
network_operator_state: present
network_operator_adopt: false
network_operator_version: 26.4.1
network_operator_chart: {}
network_operator_image_registry: ""
network_operator_image_pull_secrets: []
network_operator_tolerations: []
network_operator_values: {}
network_operator_timeout: 600
network_operator_resource: rdma/ib
network_operator_selectors: {vendors: ["15b3"], linkTypes: [infiniband]}
network_operator_slots: 1000
network_operator_min_nodes: 1
network_operator_settle_seconds: 20
