# Variables such as this can differ from server to server.
vcluster_standalone_node_labels:
  topology.kubernetes.io/zone: hall-a
