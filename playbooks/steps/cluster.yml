- name: Make the cluster ready for tenants
  hosts: localhost
  gather_facts: false
  vars:
    ansible_connection: local
    ansible_become: false
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
    __site_kubeconfig: "{{ lookup('gpufleet.tenancy.host_kubeconfig') }}"
    __site_roles: [gpu_operator, kai_scheduler, vcluster_platform]
    __site_skip: "{{ site_skip | default([], true) | string | lower | regex_findall('[a-z0-9_.-]+') }}"
  tasks:
    - name: Refuse to install what a misspelt name was to leave out
      ansible.builtin.fail:
        msg: >-
          site_skip has {{ __site_skip | difference(__site_roles) | join(', ') }};
          choose from {{ __site_roles | join(', ') }}.
      when: __site_skip is not subset(__site_roles)
      tags: [always]

    - name: Stop a preview at a cluster that is not built yet
      when: ansible_check_mode and lookup('gpufleet.tenancy.host_is_unbuilt')
      tags: [always]
      block:
        - name: Say what was not previewed
          gpufleet.tenancy.show:
            lines:
              - There is no {{ __site_kubeconfig }} yet. A real run would go on with the GPU Operator, KAI and the rest.

        - name: End the preview
          ansible.builtin.meta: end_play

    - name: Install the GPU Operator
      when: "'gpu_operator' not in __site_skip"
      tags: [gpu_operator]
      block:
        - name: Make sure of the host
          ansible.builtin.import_tasks: ../tasks/name_host.yml
          vars:
            __site_context: "{{ gpu_operator_context | default(none) }}"

        - name: Install the GPU Operator on the host cluster
          ansible.builtin.include_role:
            name: gpufleet.tenancy.gpu_operator
            apply: {tags: [gpu_operator]}
          vars:
            gpu_operator_kubeconfig: "{{ __site_kubeconfig }}"

    - name: Install KAI Scheduler
      when: "'kai_scheduler' not in __site_skip"
      tags: [kai_scheduler]
      block:
        - name: Make sure of the host
          ansible.builtin.import_tasks: ../tasks/name_host.yml
          vars:
            __site_context: "{{ kai_scheduler_context | default(none) }}"

        - name: Install KAI Scheduler on the host cluster
          ansible.builtin.include_role:
            name: gpufleet.tenancy.kai_scheduler
            apply: {tags: [kai_scheduler]}
          vars:
            kai_scheduler_kubeconfig: "{{ __site_kubeconfig }}"

    - name: Install vCluster Platform
      when:
        - "'vcluster_platform' not in __site_skip"
        - vcluster_platform_host | default('', true) != '' or vcluster_platform_vendor_address | default(false) | bool
          or vcluster_platform_admin_password | default('', true) != ''
          or vcluster_platform_state | default('present') != 'present'
      tags: [vcluster_platform]
      block:
        - name: Make sure of the host
          ansible.builtin.import_tasks: ../tasks/name_host.yml
          vars:
            __site_context: "{{ vcluster_platform_context | default(none) }}"

        - name: Install vCluster Platform on the host cluster
          ansible.builtin.include_role:
            name: gpufleet.tenancy.vcluster_platform
            apply: {tags: [vcluster_platform]}
          vars:
            vcluster_platform_kubeconfig: "{{ __site_kubeconfig }}"
