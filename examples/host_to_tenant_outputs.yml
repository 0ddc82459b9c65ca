# Passes an output of a Stack on the host cluster to a Stack inside an onboarded tenant:
#   ansible-playbook examples/host_to_tenant_outputs.yml -e tenant_name=nlp
- name: Tell a tenant where the shared registry is
  hosts: localhost
  gather_facts: false
  vars:
    tenant_kubeconfig_dir: "{{ playbook_dir }}/../kubeconfigs"
  tasks:
    - name: Run the registry on the host cluster
      gpufleet.tenancy.stack_instance:
        name: registry
        src: stacks/registry
      register: registry

    - name: Greet the tenant with its address
      gpufleet.tenancy.stack_instance:
        kubeconfig: "{{ tenant_kubeconfig_dir }}/{{ tenant_name | mandatory }}.yaml"
        name: tools
        src: stacks/tools
        parameters:
          # A check run cannot know the address of a Service that does not exist yet.
          greeting: "Push your images to {{ registry.outputs.address | default('(not known yet)') }}:5000"
      register: tools

    - name: Show what the tenant's users will read
      ansible.builtin.debug:
        var: tools.outputs
