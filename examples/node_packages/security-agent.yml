# ansible-playbook patch-nodes.yml -e @examples/node_packages/security-agent.yml
# Installs auditd with a rule from the hosts' own apt sources. Put your vendor's agent in its place. A key for it
# belongs in `env`, with valueFrom and a Secret in the operator's namespace, and never in these files.
node_packages:
  - name: security-agent
    node_selector: {nvidia.com/gpu.present: "true"}
    rollout: {batch_size: 4}
    packages:
      audit:
        image: ghcr.io/nvidia/nodewright-packages/shellscript
        version: "1.1.2"
        uninstall: {enabled: true}
        configMap:
          apply.sh: |
            #!/bin/bash
            set -eu
            apt-get update
            DEBIAN_FRONTEND=noninteractive apt-get install --yes auditd
            systemctl enable --now auditd
          apply_check.sh: |
            #!/bin/bash
            systemctl is-active --quiet auditd
          config.sh: |
            #!/bin/bash
            set -eu
            echo '-w /etc/kubernetes -p wa -k kubernetes' > /etc/audit/rules.d/kubernetes.rules
            augenrules --load
          config_check.sh: |
            #!/bin/bash
            auditctl -l | grep -q kubernetes
          uninstall.sh: |
            #!/bin/bash
            set -eu
            rm -f /etc/audit/rules.d/kubernetes.rules
            DEBIAN_FRONTEND=noninteractive apt-get purge --yes auditd
          uninstall_check.sh: |
            #!/bin/bash
            ! systemctl is-active --quiet auditd
