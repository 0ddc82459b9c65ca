ansible:
  executor:
    backend: ansible-playbook
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/inventories/lab
dependency: {name: galaxy, enabled: false}
prerun: false
scenario:
  test_sequence: [converge, idempotence, verify, cleanup]
