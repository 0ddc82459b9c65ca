__private_node_cluster: >-
  {{ private_node_cluster or (private_node_kubeconfig | basename | splitext | first
  if private_node_kubeconfig is string and private_node_kubeconfig.splitlines() | length == 1 else 'unnamed') }}
