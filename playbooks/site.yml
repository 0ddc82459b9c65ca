- name: Build the cluster, where the inventory has servers for one
  ansible.builtin.import_playbook: steps/standalone.yml

- name: Install the GPU Operator, KAI and the Platform
  ansible.builtin.import_playbook: steps/cluster.yml

- name: Install the Network Operator
  ansible.builtin.import_playbook: steps/network_operator.yml

- name: Install NodeWright
  ansible.builtin.import_playbook: steps/nodewright.yml

- name: Isolate the InfiniBand fabric
  ansible.builtin.import_playbook: steps/fabric.yml

- name: Install the central Run:ai control plane
  ansible.builtin.import_playbook: steps/runai.yml

- name: Install the identity gateway
  ansible.builtin.import_playbook: steps/identity.yml

- name: Say whether new nodes must pass an acceptance
  ansible.builtin.import_playbook: steps/acceptance.yml
