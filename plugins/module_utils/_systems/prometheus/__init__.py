"""Internal: Prometheus's query API, and the series that kube-state-metrics gives it."""
