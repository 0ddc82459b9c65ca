# For a cluster of your own, with upstream's charts; see CONTRIBUTING.md.
#   EXISTING_CLUSTER_KUBECONFIG=~/.kube/config molecule test --scenario-name existing_cluster
ansible:
  executor:
    backend: ansible-playbook
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_SCENARIO_DIRECTORY}/inventory
        # Or the audit would take the cluster's other tenants for orphans.
        - --extra-vars=tenant_name=molecule-trial
dependency: {name: galaxy, enabled: false}
prerun: false
scenario:
  test_sequence: [converge, idempotence, verify, cleanup]
