# All that points at the lab. `. .lab/env` sets these environment variables, and KUBECONFIG.
tenant_chart:
  repo_url: "{{ lookup('ansible.builtin.env', 'LAB_CHARTS_URL', default=undef('Run: . .lab/env')) }}"
  ca_cert: "{{ lookup('ansible.builtin.env', 'LAB_CA_FILE') }}"
tenant_kubeconfig_dir: "{{ lookup('ansible.builtin.env', 'LAB_DIR') }}/kubeconfigs"
