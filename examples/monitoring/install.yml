# Installs Prometheus and kube-state-metrics on the host cluster, for a site that has neither:
#   ansible-playbook -i inventory examples/monitoring/install.yml
- name: Install Prometheus for usage reports
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Make sure of the host
      ansible.builtin.import_tasks: ../../playbooks/tasks/name_host.yml

    - name: Run the Stack with our alert rules
      gpufleet.tenancy.stack_instance:
        kubeconfig: "{{ lookup('gpufleet.tenancy.host_kubeconfig') or omit }}"
        name: prometheus
        src: ../stacks/prometheus
        # examples/stacks/prometheus/stacktemplate.yaml lists the others, such as the images and the volume's size.
        parameters: "{{ prometheus_parameters | default({}) | combine({'rules': lookup('ansible.builtin.file', 'alerts.yml')}) }}"
      register: prometheus

    - name: Show the line for the inventory
      ansible.builtin.debug:
        msg: "usage_prometheus_url: {{ prometheus.outputs.url | default('(not known yet)') }}"
