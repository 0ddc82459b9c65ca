argument_specs:
  main:
    short_description: Join servers to a vCluster as its own nodes
    description:
      - Runs on the servers, and names each Node after its inventory host. The cluster is called from the control machine.
      - Never runs the join script on a joined server, and refuses one that is joined to another cluster.
      - Each server gets its own bootstrap token, which is revoked whether or not the join works. If the playbook is
        killed, the token expires after five minutes plus the timeout for each round of C(forks) servers.
    options:
      private_node_kubeconfig:
        type: raw
        required: true
        description: The cluster's kubeconfig, as a path on the control machine or as content.
      private_node_context:
        type: str
        default: ""
        description: A context in it; the current one by default.
      private_node_cluster:
        type: str
        default: ""
        description: The cluster's name, by which a server is recognised once the cluster is gone. By default the kubeconfig's file name without its extension.
      private_node_state:
        type: str
        default: present
        choices: [present, absent]
        description:
          - Whether the server should be a node of the cluster.
          - V(absent) drains and deletes the Node, and resets the server without wiping it. V(present) lifts the cordon
            of an unfinished drain, but a reset that stopped halfway must be finished first.
      private_node_confirm_delete:
        type: raw
        default: ""
        description: For removal, the host's name, or a list of names with it among them.
      private_node_force:
        type: bool
        default: false
        description:
          - For removal, override disruption budgets, and reset the server even if the cluster is gone or unreachable.
          - Pods get a minute to stop. Without the cluster, the server is reset by the script that it keeps in
            C(/var/lib/gpufleet), provided that its CA or its recorded name is this cluster's.
      private_node_labels:
        type: dict
        default: {}
        description: Labels for the Node.
      private_node_taints:
        type: list
        default: []
        elements: str
        description:
          - Taints for the Node, each as C(KEY=VALUE:EFFECT) or C(KEY:EFFECT).
          - A taint that you drop from the list is removed. Those that others set stay.
      private_node_join_flags:
        type: list
        default: []
        elements: str
        description:
          - More arguments for the join script, such as C([--bundle-path, /srv/kubernetes.tar.gz]).
          - C(--node-name), C(--skip-join) and C(--reset-only) are not allowed.
      private_node_wait_ready:
        type: bool
        default: true
        description: Whether to wait until the Node is Ready, which needs a network plugin.
      private_node_min_disk_gib:
        type: int
        default: 20
        description: The free space that a new node needs under C(/var/lib).
      private_node_timeout:
        type: int
        default: 600
        description: Seconds for each of the join, the wait for Ready, the drain and the reset.
