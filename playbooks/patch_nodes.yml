- name: Patch nodes
  hosts: localhost
  gather_facts: false
  vars:
    ansible_connection: local
    ansible_become: false
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
    __patch_connection:
      kubeconfig: "{{ lookup('gpufleet.tenancy.host_kubeconfig') or none }}"
    __patch_known: "{{ node_packages | map(attribute='name') | map('string') }}"
    __patch_chosen: >-
      {{ __patch_known if node_package_names is undefined
      else node_package_names | default('', true) | string | regex_findall('[\w.-]+') }}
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

    - name: Refuse a choice of entries that do not exist
      ansible.builtin.assert:
        that: __patch_chosen != [] and __patch_chosen is subset(__patch_known)
        fail_msg: >-
          node_package_names has {{ __patch_chosen | difference(__patch_known) | join(', ') or 'no name' }};
          choose from {{ __patch_known | join(', ') }}.
        quiet: true

    # Included, because a loop over the module itself would go on after a failure.
    - name: Roll out each entry in turn
      ansible.builtin.include_tasks: tasks/roll_out_node_package.yml
      loop: "{{ range(node_packages | length) | list }}"
      loop_control:
        loop_var: __patch_index
        label: "{{ node_packages[__patch_index].name }}"
      when: __patch_known[__patch_index] in __patch_chosen
