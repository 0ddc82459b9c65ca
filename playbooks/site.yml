- name: Build the cluster, where the inventory has servers for one
  ansible.builtin.import_playbook: site/standalone.yml

- name: Install the GPU Operator, KAI and the Platform
  ansible.builtin.import_playbook: site/cluster.yml

- name: Install NodeWright
  ansible.builtin.import_playbook: site/nodewright.yml

- name: Isolate the InfiniBand fabric
  ansible.builtin.import_playbook: site/fabric.yml

- name: Install the central Run:ai control plane
  ansible.builtin.import_playbook: site/runai.yml

- name: Install the identity gateway
  ansible.builtin.import_playbook: site/identity.yml
