ansible:
  executor:
    backend: ansible-playbook
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/inventories/lab
        # `create` writes this. Where machines cannot run it is missing, and the plays have no hosts.
        - --inventory=${LAB_DIR}/machines/inventory.json
dependency: {name: galaxy, enabled: false}
prerun: false
scenario:
  test_sequence: [create, converge, idempotence, verify, destroy]
