# All that points site.yml at the lab. The Platform is installed only once it is given a host and a password.
__lab_chart:
  repo_url: "{{ lookup('ansible.builtin.env', 'LAB_CHARTS_URL', default=undef('Run: . .lab/env')) }}"
  ca_cert: "{{ lookup('ansible.builtin.env', 'LAB_CA_FILE') }}"
gpu_operator_chart: "{{ __lab_chart }}"
kai_scheduler_chart: "{{ __lab_chart }}"
network_operator_chart: "{{ __lab_chart }}"
vcluster_platform_chart: "{{ __lab_chart }}"
# The lab's operators act on a change at once.
gpu_operator_settle_seconds: 0
network_operator_settle_seconds: 0
