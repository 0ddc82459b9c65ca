# Onboarding as a careful engineer writes it with kubernetes.core. The benchmark gives it the very objects and values
# that our playbook wrote for a sample tenant. It keeps no ledger, takes no lock and looks for no drift in the release.
- name: Onboard the tenants
  hosts: tenants
  gather_facts: false
  vars:
    ansible_connection: local
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  tasks:
    - name: Apply the admission policy and the department's queue
      kubernetes.core.k8s:
        src: "{{ site_objects }}"
      run_once: true

    - name: Fetch the chart
      ansible.builtin.get_url:
        url: "{{ chart_url }}"
        dest: "{{ work_dir }}/chart.tgz"
        mode: "0644"
      environment:
        SSL_CERT_FILE: "{{ tenant_chart.ca_cert }}"
      run_once: true

    - name: Apply the namespace and the queue
      kubernetes.core.k8s:
        definition: "{{ own_objects }}"

    - name: Install the cluster
      kubernetes.core.helm:
        name: "{{ inventory_hostname }}"
        namespace: "tenant-{{ inventory_hostname }}"
        chart_ref: "{{ work_dir }}/chart.tgz"
        values: "{{ own_values }}"

    - name: Read the kubeconfig
      kubernetes.core.k8s_info:
        kind: Secret
        name: "vc-{{ inventory_hostname }}"
        namespace: "tenant-{{ inventory_hostname }}"
      register: exported
      no_log: true

    - name: Write the kubeconfig
      ansible.builtin.copy:
        content: "{{ exported.resources[0].data.config | b64decode }}"
        dest: "{{ work_dir }}/{{ inventory_hostname }}.yaml"
        mode: "0600"
      when: exported.resources | length > 0
