# The module goes as far as it can from here, and names any step that has to be taken on another machine.
- name: Bring the tenant's claims, fences and cluster to the wanted state
  gpufleet.tenancy.tenant:
    name: "{{ __tenant_name }}"
    state: "{{ __tenant_state }}"
    kubeconfig: "{{ __tenant_host_kubeconfig or omit }}"
    variables: "{{ lookup('gpufleet.tenancy.tenant_variables') }}"
    origin: "{{ __tenant_origin | default('inventory') }}"
    answered: "{{ lookup('gpufleet.tenancy.tenant_variables', extra_only=true) | list }}"
    search_path: ["{{ '.' | realpath }}", "{{ inventory_dir | default('', true) }}", "{{ playbook_dir }}"]
    machines: "{{ __tenant_free_servers }}"
    fabric: "{{ __tenant_fabric }}"
    resume: "{{ __tenant_resume }}"
  register: __tenant_result
  # A tenant is no machine, whatever the inventory says of all hosts.
  vars:
    ansible_connection: local
    ansible_become: false
    ansible_python_interpreter: "{{ ansible_playbook_python }}"

- name: Have the fabric follow the tenant's nodes
  ansible.builtin.include_tasks: fabric.yml
  when: __tenant_result.pending | intersect(['partitions', 'fabric_check', 'partition', 'pool_partition']) | length > 0
