- name: Patch nodes
  hosts: localhost
  gather_facts: false
  vars:
    __patch_own_kubeconfig: "{{ 'kubeconfigs/host.yaml' | realpath if groups.control_plane | default([]) else '' }}"
    __patch_connection:
      kubeconfig: "{{ site_kubeconfig | default(__patch_own_kubeconfig, true) or none }}"
  tasks:
    - name: Refuse a run that has nothing to roll out
      ansible.builtin.assert:
        that:
          - node_packages | default([]) is sequence and node_packages | default([]) | length > 0
          - node_packages | reject('mapping') == [] and node_packages | rejectattr('name', 'defined') == []
        fail_msg: >-
          Set node_packages to a list of node_package's options, each with a name,
          as with -e @examples/node_packages/kernel-tuning.yml.
        quiet: true

    # Included, because a loop over the module itself would go on after a failure.
    - name: Roll out each entry in turn
      ansible.builtin.include_tasks: tasks/roll_out_node_package.yml
      loop: "{{ range(node_packages | length) | list }}"
      loop_control:
        loop_var: __patch_index
        label: "{{ node_packages[__patch_index].name }}"
