nodewright_enabled: true
nodewright_chart:
  repo_url: "{{ lookup('ansible.builtin.env', 'LAB_CHARTS_URL', default=undef('Run: . .lab/env')) }}"
  ca_cert: "{{ lookup('ansible.builtin.env', 'LAB_CA_FILE') }}"
