# Prometheus rules for the gauges in audit.prom. They suit an hourly audit and a daily backup.
groups:
  - name: gpufleet
    rules:
      - alert: GpufleetAuditMissing
        expr: absent(gpufleet_audit_timestamp_seconds)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Prometheus sees no audit.
          description: Set audit_output_dir to the folder of node_exporter's textfile collector, and run audit.yml.

      # An audit that cannot read the host leaves its last report, which may have passed.
      - alert: GpufleetAuditStale
        expr: time() - gpufleet_audit_timestamp_seconds > 3 * 3600
        labels: {severity: warning}
        annotations:
          summary: The last audit began {{ $value | humanizeDuration }} ago.
          description: Look at the schedule of audit.yml, and at its last run.

      - alert: GpufleetBoundaryOpen
        expr: gpufleet_audit_findings{severity="critical"} > 0
        labels: {severity: critical}
        annotations:
          summary: The audit found a boundary between tenants open.
          description: Open audit.html. Each finding names its fix.

      # It waits for a second audit, since a tenant that is being changed can fail one.
      - alert: GpufleetCheckFailing
        expr: gpufleet_audit_check{status="fail", check!="held-nodes"}
        for: 90m
        labels: {severity: warning}
        annotations:
          summary: Check {{ $labels.check }} fails for {{ or $labels.tenant "the fleet" }}.
          description: Open audit.html. Each finding names its fix.

      - alert: GpufleetBackupOld
        expr: time() - gpufleet_backup_timestamp_seconds > 26 * 3600
        labels: {severity: warning}
        annotations:
          summary: The last good backup of {{ or $labels.tenant "the site" }} is {{ $value | humanizeDuration }} old.
          description: Run backup.yml, and look at its schedule.

      - alert: GpufleetGuaranteeNotMet
        expr: >-
          gpufleet_tenant_requested_gpus > gpufleet_tenant_allocated_gpus
          and gpufleet_tenant_requested_gpus <= gpufleet_tenant_guaranteed_gpus
        for: 90m
        labels: {severity: warning}
        annotations:
          summary: Tenant {{ $labels.tenant }} waits for GPUs although it asks for no more than its guarantee.
          description: The pending pods in audit.html give the reason.

      # A tenant that replaces pods is over its cap while the old ones end.
      - alert: GpufleetOverCap
        expr: gpufleet_tenant_allocated_gpus > gpufleet_tenant_capped_gpus
        for: 90m
        labels: {severity: warning}
        annotations:
          summary: Tenant {{ $labels.tenant }} holds more GPUs than its cap.
          description: Pods from before a lower cap keep running. Otherwise see the check counted in audit.html.
