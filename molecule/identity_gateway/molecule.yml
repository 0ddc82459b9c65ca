ansible:
  executor:
    backend: ansible-playbook
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_SCENARIO_DIRECTORY}/inventory
dependency: {name: galaxy, enabled: false}
prerun: false
scenario:
  test_sequence: [create, converge, idempotence, verify, destroy]
