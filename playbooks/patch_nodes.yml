- name: Patch nodes
  hosts: localhost
  gather_facts: false
  vars:
    ansible_connection: local
    ansible_become: false
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
    __patch_connection:
      kubeconfig: "{{ lookup('gpufleet.tenancy.host_kubeconfig') or none }}"
    # A survey's answer that is null must not choose all.
    __patch_names: "{{ none if node_package_names is undefined else node_package_names or '' }}"
  tasks:
    # Included, because a loop over the module itself would go on after a failure.
    - name: Roll out each entry in turn
      ansible.builtin.include_tasks: tasks/roll_out_node_package.yml
      loop: "{{ node_packages | default([]) | gpufleet.tenancy.chosen_packages(names=__patch_names) }}"
      loop_control:
        loop_var: __patch_index
        label: "{{ node_packages[__patch_index].name }}"
