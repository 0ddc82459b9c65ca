# Run:ai's stand-ins. The central control plane is installed only with runai_enabled: true.
runai_address: "{{ lookup('ansible.builtin.env', 'LAB_RUNAI_ADDRESS') }}"
runai_chart_repositories:
  - url: https://runai.jfrog.io/artifactory/cp-charts-prod
    <<: &mirror {mirror: "{{ __lab_chart.repo_url }}", ca_cert: "{{ __lab_chart.ca_cert }}"}
  - {<<: *mirror, url: "https://runai.jfrog.io/artifactory/api/helm/run-ai-charts"}
  - {<<: *mirror, url: "https://helm.ngc.nvidia.com/nvidia/runai-oss"}
  - {<<: *mirror, url: "https://kubernetes.github.io/ingress-nginx"}
  - {<<: *mirror, url: "https://prometheus-community.github.io/helm-charts"}
  - {<<: *mirror, url: "https://charts.jetstack.io"}
