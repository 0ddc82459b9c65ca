# At the provider, give each tenant a public client kube-NAME, as docs/identity.md describes.
tenant_oidc:
  issuer_url: https://login.example.com/realms/main
  scopes: [groups]

# Keep a copy of the passphrase outside the cluster.
backup_url: s3://gpu-cloud/backups
backup_options:
  url: https://s3.example.com
  access_key_id: "{{ lookup('ansible.builtin.env', 'BACKUP_KEY_ID') }}"
  secret_access_key: "{{ lookup('ansible.builtin.env', 'BACKUP_SECRET') }}"
backup_passphrase: "{{ lookup('ansible.builtin.env', 'BACKUP_PASSPHRASE') }}"

# docs/usage.md says how to set Prometheus up. Rates are for one GPU-hour.
# Hours are unclassified where no guarantee is on record, as before the first onboarding.
usage_prometheus_url: https://prometheus.example.com
usage_rates:
  NVIDIA-H100-80GB-HBM3: {guaranteed: 2.50, borrowed: 1.25, unclassified: 1.25}
  NVIDIA-L40S: 0.90
