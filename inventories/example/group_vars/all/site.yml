# Secrets live beside this file, under names that begin with vault_. Encrypt each value, and never the whole file, which
# AWX could not read. In this folder, run each line, type the secret, and press Ctrl-D twice with no Enter:
#
#   ansible-vault encrypt_string --stdin-name vault_sudo_password >> vault.yml
#   ansible-vault encrypt_string --stdin-name vault_platform_access_key >> vault.yml
#
# Then add --ask-vault-pass to every run.
ansible_user: admin
ansible_become_password: "{{ vault_sudo_password }}"
ansible_pipelining: true

vcluster_standalone_name: site
vcluster_standalone_version: 0.36.1

# A TCP load balancer in front of port 8443 of the three control-plane servers.
vcluster_standalone_endpoint: api.gpu.example.com:8443

# Both files run as root. Download them once from the release, check them, and paste what sha256sum prints.
# Without internet, add `src: files/NAME` to each and set vcluster_standalone_image_registry.
vcluster_standalone_installer: {sha256: ""}  # install-standalone.sh
vcluster_standalone_binary: {sha256: ""}  # vcluster-linux-amd64-standalone

# Three control-plane servers need embedded etcd, whose licence comes from a Platform outside this cluster.
# With one server, leave this out.
vcluster_standalone_platform:
  host: https://platform.example.com
  access_key: "{{ vault_platform_access_key }}"

# Keep tenants' workloads off the servers that hold their CA keys.
vcluster_standalone_reserve_for_control_planes: true
