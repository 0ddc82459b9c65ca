- name: Hold a token for as long as the machine needs it
  vars:
    __private_node_invites: "{{ __private_node_plan.needs_token and not ansible_check_mode }}"
  block:
    - name: Make up a token
      ansible.builtin.set_fact:
        __private_node_token: >-
          {{ lookup('ansible.builtin.password', '/dev/null', length=6, chars=['ascii_lowercase', 'digits']) }}.{{
          lookup('ansible.builtin.password', '/dev/null', length=16, chars=['ascii_lowercase', 'digits']) }}
      no_log: true
      when: __private_node_invites

    - name: Have the cluster accept the token
      gpufleet.tenancy.node_token:
        kubeconfig: "{{ private_node_kubeconfig }}"
        context: "{{ private_node_context }}"
        token: "{{ __private_node_token }}"
        # Machines join `forks` at a time, and the last must still find its token valid.
        ttl: "{{ [private_node_timeout | int * (1 + ansible_play_batch | length // ansible_forks) + 300, 86400] | min }}"
      delegate_to: localhost
      become: false
      when: __private_node_invites

    - name: Join or reset the machine
      gpufleet.tenancy.node_host:
        name: "{{ inventory_hostname }}"
        cluster: "{{ __private_node_plan.cluster }}"
        state: "{{ private_node_state }}"
        join_url: "{{ __private_node_plan.join_url }}"
        ca_cert_content: "{{ __private_node_plan.ca_cert_content }}"
        token: "{{ __private_node_token if __private_node_invites else omit }}"
        register_again: "{{ __private_node_plan.step == 'register' }}"
        join_flags: "{{ private_node_join_flags }}"
        timeout: "{{ private_node_timeout }}"
      become: true
      # An unreachable host would skip the revocation below.
      ignore_unreachable: true
      register: __private_node_result

    - name: Report a lost machine
      ansible.builtin.fail:
        msg: The connection to {{ inventory_hostname }} was lost on the way. Bring it back and run again, which continues.
      when: __private_node_result is unreachable
  always:
    - name: Revoke the token
      gpufleet.tenancy.node_token:
        kubeconfig: "{{ private_node_kubeconfig }}"
        context: "{{ private_node_context }}"
        token: "{{ __private_node_token }}"
        state: absent
      delegate_to: localhost
      become: false
      when: __private_node_invites
