# The scenario has a fabric of its own, so that one beside the lab stays as it is.
ansible:
  executor:
    backend: ansible-playbook
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/inventories/lab-fabric
        - --extra-vars=@${MOLECULE_SCENARIO_DIRECTORY}/vars/main.yml
dependency: {name: galaxy, enabled: false}
prerun: false
scenario:
  test_sequence: [create, converge, idempotence, verify, destroy]
