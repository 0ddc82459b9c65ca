# meta/argument_specs.yml lists every variable. A blank one has its default.
runai_environment: host
runai_state: present
runai_registry_token: "{{ lookup('ansible.builtin.env', 'RUNAI_REGISTRY_TOKEN') }}"
# The environment holds the central login, and a tenant can read what goes into its own control plane.
runai_username: "{{ '' if 'dedicated' in runai_environment | lower else lookup('ansible.builtin.env', 'RUNAI_USERNAME') }}"
runai_password: "{{ '' if 'dedicated' in runai_environment | lower else lookup('ansible.builtin.env', 'RUNAI_PASSWORD') }}"
