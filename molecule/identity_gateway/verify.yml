- name: Verify
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Read the gateway's Stacks
      gpufleet.tenancy.stack_instance_info:
        name: "{{ item }}"
      loop: [identity-gateway, identity-gateway-home]
      register: stacks

    - name: Read the app's network policy
      ansible.builtin.command: kubectl get networkpolicy identity-gateway-home.jupyter --namespace notebooks -o json
      changed_when: false
      register: fence

    - name: Check that both parts are healthy and the app is fenced
      ansible.builtin.assert:
        that:
          - stacks.results | map(attribute='instances') | flatten | map(attribute='phase') == ['Healthy', 'Healthy']
          - "(fence.stdout | from_json).spec.podSelector.matchLabels == {'app': 'jupyter'}"
