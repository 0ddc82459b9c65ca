# Every control-plane node includes this file for every turn, which keeps the others waiting.
- name: Take the turn of {{ __vcluster_standalone_turn }}
  when: inventory_hostname == __vcluster_standalone_turn
  vars:
    __vcluster_standalone_invites: "{{ __vcluster_standalone_plan.node.step == 'join' and not ansible_check_mode }}"
  block:
    - name: Make up a token
      ansible.builtin.set_fact:
        __vcluster_standalone_token: >-
          {{ lookup('ansible.builtin.password', '/dev/null', length=6, chars=['ascii_lowercase', 'digits']) }}.{{
          lookup('ansible.builtin.password', '/dev/null', length=16, chars=['ascii_lowercase', 'digits']) }}
      no_log: true
      when: __vcluster_standalone_invites

    - name: Have the cluster accept the token
      gpufleet.tenancy.node_token:
        kubeconfig: "{{ __vcluster_standalone_kubeconfig }}"
        token: "{{ __vcluster_standalone_token }}"
        node_type: control-plane
        ttl: "{{ vcluster_standalone_timeout | int + 300 }}"
      delegate_to: localhost
      become: false
      register: __vcluster_standalone_invitation
      when: __vcluster_standalone_invites

    - name: Install or reconfigure {{ __vcluster_standalone_turn }}
      gpufleet.tenancy.standalone_host:
        node: "{{ __vcluster_standalone_plan.node }}"
        platform: "{{ vcluster_standalone_platform }}"
        join_url: "{{ __vcluster_standalone_invitation.join_url | default('') }}"
        token: "{{ __vcluster_standalone_token if __vcluster_standalone_invites else omit }}"
        timeout: "{{ vcluster_standalone_timeout }}"
      become: true
      # An unreachable host would skip the revocation below.
      ignore_unreachable: true
      register: __vcluster_standalone_result
  always:
    - name: Revoke the token
      gpufleet.tenancy.node_token:
        kubeconfig: "{{ __vcluster_standalone_kubeconfig }}"
        token: "{{ __vcluster_standalone_token }}"
        state: absent
      delegate_to: localhost
      become: false
      when: __vcluster_standalone_invites

    - name: Report a lost machine
      ansible.builtin.fail:
        msg: The connection to {{ inventory_hostname }} was lost on the way. Bring it back and run again, which continues.
      when: __vcluster_standalone_result | default({}) is unreachable

- name: Fetch the kubeconfig after the first turn
  when:
    - inventory_hostname == __vcluster_standalone_turn == __vcluster_standalone_plan.order[0]
    - not ansible_check_mode or __vcluster_standalone_plan.node.step != 'found'
  block:
    - name: Read the kubeconfig
      ansible.builtin.slurp:
        src: /var/lib/vcluster/kubeconfig.yaml
      become: true
      no_log: true
      register: __vcluster_standalone_exported

    - name: Save the kubeconfig with a reachable address
      gpufleet.tenancy.standalone_kubeconfig:
        name: "{{ vcluster_standalone_name }}"
        path: "{{ __vcluster_standalone_kubeconfig }}"
        endpoint: "{{ __vcluster_standalone_plan.endpoint }}"
        content: "{{ __vcluster_standalone_exported.content | b64decode }}"
      delegate_to: localhost
      become: false
