# awx import --conf.format yaml < awx/templates.yml

# Your own values. The import skips this key; the rest of the file refers to it.
site:
  organization: &organization {type: organization, name: Default}
  image: &image registry.example.com/gpufleet-ee:1
  # It holds your inventory, your Stacks and this folder.
  repository: &repository https://git.example.com/platform/gpu-cloud.git
  inventory_path: &inventory_path inventories/example
  # Every job template gets these. They must exist before the import.
  credentials: &credentials
    - &host_credential
      type: credential
      name: gpufleet host cluster
      organization: *organization
      credential_type: {type: credential_type, kind: kubernetes, name: OpenShift or Kubernetes API Bearer Token}
    # - type: credential
    #   name: gpufleet UFM
    #   organization: *organization
    #   credential_type: {type: credential_type, kind: cloud, name: NVIDIA UFM}
    # For the inventory's encrypted values.
    # - type: credential
    #   name: gpufleet Vault
    #   organization: *organization
    #   credential_type: {type: credential_type, kind: vault, name: Vault}
  # The templates that use the backup store get these instead. Add any of the above that they need too.
  backup_credentials: &backup_credentials
    - *host_credential
    # - type: credential
    #   name: gpufleet backup store
    #   organization: *organization
    #   credential_type: {type: credential_type, kind: cloud, name: gpufleet Backup}

execution_environments:
  - name: gpufleet
    natural_key: &environment {type: execution_environment, name: gpufleet}
    image: *image

projects:
  - name: gpufleet
    natural_key: &project {type: project, organization: *organization, name: gpufleet}
    organization: *organization
    scm_type: git
    scm_url: *repository
    scm_update_on_launch: true

inventory:
  - name: gpufleet
    natural_key: &inventory {type: inventory, organization: *organization, name: gpufleet}
    organization: *organization

inventory_sources:
  - name: repository
    # AWX gives a source no organization, so a key with one would never find it again.
    natural_key: {type: inventory_source, inventory: *inventory, name: repository}
    inventory: *inventory
    source: scm
    source_project: *project
    source_path: *inventory_path
    overwrite: true
    overwrite_vars: true
    update_on_launch: true

job_templates:
  - <<: &job
      project: *project
      inventory: *inventory
      execution_environment: *environment
      diff_mode: true
      ask_job_type_on_launch: true
      forks: 10
      extra_vars: "tenant_kubeconfig_delivery: secret"
    name: Onboard a tenant
    natural_key: &onboard {type: job_template, organization: *organization, name: Onboard a tenant}
    description: Onboards or changes one tenant, in the inventory or not.
    playbook: awx/playbooks/onboard_tenant.yml
    allow_simultaneous: true
    survey_enabled: true
    related:
      credentials: *credentials
      # No question has a default, since that would override the inventory and what was answered before.
      survey_spec: &tenant_survey
        name: Tenant
        description: A question that you leave blank changes nothing.
        spec:
          - &tenant_name
            variable: tenant_name
            question_name: Name
            question_description: Lower-case letters, digits and hyphens.
            type: text
            required: true
            min: 1
            max: 52
          - variable: tenant_isolation
            question_name: Isolation
            question_description: It cannot be changed later.
            type: multiplechoice
            choices: [shared, dedicated, private]
            required: false
          - variable: tenant_trusted
            question_name: Trusted
            question_description: Whether it may share a kernel with others. Shared isolation needs it.
            type: multiplechoice
            choices: ["true", "false"]
            required: false
          - variable: tenant_department
            question_name: Department
            type: text
            required: false
          - variable: tenant_gpus
            question_name: GPUs guaranteed
            question_description: As in 4 or 0.5, or by node pool as in h100=16, l40s=4. Pods that name none get the first.
            type: text
            required: false
          - variable: tenant_gpu_limit
            question_name: GPUs at most
            question_description: A number, unlimited, or by node pool as in h100=24, l40s=8.
            type: text
            required: false
          - variable: tenant_nodes
            question_name: Its own nodes
            question_description: All of them, for a dedicated or private tenant. One a line, or a range like gpu-[01:08].
            type: textarea
            required: false
          - variable: tenant_node_count
            question_name: Or a number of nodes
            question_description: For a dedicated tenant. The nodes are then chosen, kept and replaced for it.
            type: text
            required: false
          - variable: tenant_node_selector
            question_name: Labels of those nodes
            question_description: As in nvidia.com/gpu.product=NVIDIA-L40S. Write {} for any node.
            type: text
            required: false
          - variable: tenant_admin_groups
            question_name: Administrators' groups
            question_description: One a line.
            type: textarea
            required: false
          - variable: tenant_token_lifetime
            question_name: Token lifetime
            question_description: As in 30d, for a kubeconfig to hand out where there is no identity provider.
            type: text
            required: false
          - variable: tenant_state
            question_name: State
            question_description: Pausing frees its GPUs, and present wakes it.
            type: multiplechoice
            choices: [present, paused]
            required: false
          - &abandon_volumes
            variable: tenant_abandon_volumes
            question_name: Local volumes that may be cut off
            question_description: Only after a refusal that names them. Each as NAMESPACE/CLAIM.
            type: text
            required: false
          - variable: tenant_confirm_delete_teams
            question_name: Run:ai teams that may go with their workloads
            question_description: Only after a refusal that names them.
            type: text
            required: false

  # Without a survey, since a slice that does not see the named tenant would take it for a new one.
  - <<: *job
    name: Onboard the inventory
    natural_key: {type: job_template, organization: *organization, name: Onboard the inventory}
    description: Onboards every tenant of the inventory, and repairs drift.
    playbook: awx/playbooks/onboard_tenant.yml
    ask_job_slice_count_on_launch: true
    related:
      credentials: *credentials

  - <<: *job
    name: Offboard a tenant
    natural_key: {type: job_template, organization: *organization, name: Offboard a tenant}
    description: Deletes a tenant's cluster and data.
    playbook: awx/playbooks/offboard_tenant.yml
    survey_enabled: true
    related:
      credentials: *credentials
      survey_spec:
        name: Tenant to delete
        description: This deletes its cluster and data.
        spec:
          - *tenant_name
          - variable: tenant_confirm_delete
            question_name: The name again
            question_description: This deletes its cluster and data.
            type: text
            required: true
            min: 1

  - <<: *job
    name: Patch nodes
    natural_key: {type: job_template, organization: *organization, name: Patch nodes}
    description: Rolls out entries of the inventory's node_packages.
    playbook: awx/playbooks/patch_nodes.yml
    survey_enabled: true
    related:
      credentials: *credentials
      survey_spec:
        name: Rollout
        description: The packages themselves come from the inventory, since they run as root on the nodes.
        spec:
          - variable: node_package_names
            question_name: Entries
            question_description: Names from the inventory's node_packages, with commas between them.
            type: text
            required: true
            min: 1
          - variable: patch_wait
            question_name: Wait until it has finished
            type: multiplechoice
            choices: ["true", "false"]
            default: "true"
            required: true
          - variable: patch_retry_failed
            question_name: Try failed nodes again
            type: multiplechoice
            choices: ["true", "false"]
            default: "false"
            required: true

  - <<: *job
    name: Move a node
    natural_key: {type: job_template, organization: *organization, name: Move a node}
    description: Drains a node, cleans it and hands it to another tenant or to the pool.
    playbook: awx/playbooks/move_node.yml
    survey_enabled: true
    related:
      credentials: *credentials
      survey_spec:
        name: Move
        description: A move that the inventory contradicts is refused.
        spec:
          - variable: move_node_name
            question_name: Node
            type: text
            required: true
            min: 1
          - variable: move_node_to
            question_name: New owner
            question_description: A tenant's name, or pool.
            type: text
            required: true
            min: 1
          - *abandon_volumes

  - <<: *job
    name: Hold a node
    natural_key: {type: job_template, organization: *organization, name: Hold a node}
    description: Quarantines a node, or keeps it as a spare.
    playbook: awx/playbooks/hold_node.yml
    survey_enabled: true
    related:
      credentials: *credentials
      survey_spec:
        name: Hold
        description: The node's pods are evicted, within their disruption budgets.
        spec:
          - variable: hold_node_name
            question_name: Node
            question_description: One name, or several with commas.
            type: text
            required: true
            min: 1
          - variable: hold_node_reason
            question_name: Reason
            type: multiplechoice
            choices: [quarantined, spare]
            default: quarantined
            required: true
          - variable: hold_node_note
            question_name: Note
            question_description: The audit shows it. Without one, the node's faults are noted.
            type: text
            required: false
            max: 300

  - <<: *job
    name: Release a node
    natural_key: {type: job_template, organization: *organization, name: Release a node}
    description: Ends the hold on a node or machine.
    playbook: awx/playbooks/release_node.yml
    survey_enabled: true
    related:
      credentials: *credentials
      survey_spec:
        name: Release
        description: Unless the site has a cleaning package and this is a host node, wipe it first.
        spec:
          - variable: release_node_name
            question_name: Node
            question_description: One name, or several with commas.
            type: text
            required: true
            min: 1
          - variable: release_node_despite_faults
            question_name: Release despite faults
            question_description: Those of the nodes that are right as they are, whatever they report.
            type: text
            required: false
          - variable: release_node_untested
            question_name: Release untested
            question_description: Those of the nodes that may go without the acceptance that they owe.
            type: text
            required: false

  - <<: *job
    name: Accept nodes
    natural_key: {type: job_template, organization: *organization, name: Accept nodes}
    description: Tests new or repaired nodes, and releases those that pass.
    playbook: awx/playbooks/accept_nodes.yml
    survey_enabled: true
    related:
      credentials: *credentials
      survey_spec:
        name: Acceptance
        description: The thresholds come from the inventory.
        spec:
          - variable: accept_node_names
            question_name: Nodes
            question_description: One name, or several with commas. Leave it blank for all that await their acceptance.
            type: text
            required: false

  - <<: *job
    name: Upgrade tenants
    natural_key: {type: job_template, organization: *organization, name: Upgrade tenants}
    description: Brings tenants to the inventory's versions, a canary first.
    playbook: awx/playbooks/upgrade_tenants.yml
    survey_enabled: true
    related:
      credentials: *credentials
      survey_spec:
        name: Upgrade
        description: The versions come from the inventory.
        spec:
          - &only_tenant
            <<: *tenant_name
            question_name: Only this tenant
            required: false
            min: 0
          - variable: upgrade_without_snapshot
            question_name: Tenants to upgrade without a snapshot
            question_description: Only after a refusal that names them.
            type: text
            required: false

  - <<: *job
    name: Restore from a backup
    natural_key: {type: job_template, organization: *organization, name: Restore from a backup}
    description: Replaces a tenant's data, or brings back the tenants that the host lacks. Launch it as a check first.
    playbook: awx/playbooks/restore.yml
    survey_enabled: true
    related:
      credentials: *backup_credentials
      survey_spec:
        name: Restore
        description: What the tenant has written since the backup is lost.
        spec:
          - *only_tenant
          - variable: tenant_confirm_restore
            question_name: The name again
            question_description: For the whole site, the host's cluster ID. A check needs neither.
            type: text
            required: false
          - variable: restore_from
            question_name: Which backup
            question_description: A time in UTC, a backup's URL, or upgrade. Blank takes the newest.
            type: text
            required: false
          - variable: restore_site_only
            question_name: Only the site's own state
            question_description: This is the first step on a new host, and restores no tenant.
            type: multiplechoice
            choices: ["true", "false"]
            required: false
          - variable: restore_skip
            question_name: Tenants to leave out of the whole site
            type: text
            required: false
          - variable: restore_without_undo
            question_name: Tenants whose present data is given up
            question_description: Only after a failure that says so.
            type: text
            required: false
          - *abandon_volumes

  - <<: *job
    name: Audit the fleet
    natural_key: &audit {type: job_template, organization: *organization, name: Audit the fleet}
    description: Shows that inventory, ledger, cluster, queues, nodes and fabric agree. Changes nothing.
    playbook: awx/playbooks/audit.yml
    ask_job_type_on_launch: false
    diff_mode: false
    allow_simultaneous: true
    # This job is never sliced, so it can look for orphans inside a workflow too.
    extra_vars: |
      tenant_kubeconfig_delivery: secret
      audit_whole_inventory: true
    survey_enabled: true
    related:
      credentials: *credentials
      survey_spec:
        name: Audit
        description: A question that you leave blank keeps the inventory's value or the default.
        spec:
          - *only_tenant
          - variable: audit_fail_on
            question_name: Fail at this severity
            type: multiplechoice
            choices: [critical, high, medium, low, never]
            required: false
      schedules:
        - name: Every hour
          natural_key: {type: schedule, unified_job_template: *audit, name: Every hour}
          # AWX requires it in an update.
          unified_job_template: *audit
          rrule: DTSTART:20260101T000000Z RRULE:FREQ=HOURLY;INTERVAL=1

  - <<: *job
    name: Back up the fleet
    natural_key: &backup {type: job_template, organization: *organization, name: Back up the fleet}
    description: Saves the tenants' clusters and the site's state to the S3 store, and prunes old backups.
    playbook: awx/playbooks/backup.yml
    survey_enabled: true
    related:
      credentials: *backup_credentials
      survey_spec:
        name: Backup
        description: Leave it blank for all tenants. The site's state is always saved.
        spec:
          - *only_tenant
      schedules:
        - name: Every night
          natural_key: {type: schedule, unified_job_template: *backup, name: Every night}
          unified_job_template: *backup
          rrule: DTSTART:20260101T021500Z RRULE:FREQ=DAILY;INTERVAL=1

  - <<: *job
    name: Rotate a tenant's credentials
    natural_key: {type: job_template, organization: *organization, name: Rotate a tenant's credentials}
    description: After a leak. Replaces the tenant's CA and token keys, so that all of its kubeconfigs and tokens fail.
    playbook: awx/playbooks/rotate_credentials.yml
    allow_simultaneous: true
    survey_enabled: true
    related:
      credentials: *backup_credentials
      survey_spec:
        name: Rotation
        description: Its API restarts, and so do its Deployments, StatefulSets and DaemonSets.
        spec:
          - *tenant_name

  - <<: *job
    name: Count usage
    natural_key: &usage {type: job_template, organization: *organization, name: Count usage}
    description: Bills a period from Prometheus, and keeps each finished day in the cluster.
    playbook: awx/playbooks/usage.yml
    survey_enabled: true
    related:
      credentials: *credentials
      survey_spec:
        name: Usage
        description: Leave all of it blank for the last finished month.
        spec:
          - variable: usage_month
            question_name: Month
            question_description: As in 2026-11.
            type: text
            required: false
          - variable: usage_from
            question_name: Or the first day
            question_description: As in 2026-11-01, or yesterday.
            type: text
            required: false
          - variable: usage_to
            question_name: And the first day that is not counted
            type: text
            required: false
          - *only_tenant
      schedules:
        # It keeps the days before Prometheus drops them, and fails on the morning after a gap.
        - name: Every day
          natural_key: {type: schedule, unified_job_template: *usage, name: Every day}
          unified_job_template: *usage
          rrule: DTSTART:20260101T003000Z RRULE:FREQ=DAILY;INTERVAL=1
          extra_data: {usage_from: yesterday}
        - name: Every month
          natural_key: {type: schedule, unified_job_template: *usage, name: Every month}
          unified_job_template: *usage
          rrule: DTSTART:20260101T013000Z RRULE:FREQ=MONTHLY;INTERVAL=1

workflow_job_templates:
  - name: Onboard a tenant with approval
    natural_key: &workflow {type: workflow_job_template, organization: *organization, name: Onboard a tenant with approval}
    description: Preview, approval, onboarding, audit.
    organization: *organization
    allow_simultaneous: true
    survey_enabled: true
    related:
      survey_spec: *tenant_survey
      # Only success edges: AWX counts a failure that has an edge as handled, and the workflow would pass.
      workflow_nodes:
        - identifier: preview
          natural_key: {type: workflow_job_template_node, workflow_job_template: *workflow, identifier: preview}
          unified_job_template: *onboard
          # On the node, since whatever the workflow itself is given reaches every node.
          job_type: check
          related:
            success_nodes:
              - &approval {type: workflow_job_template_node, workflow_job_template: *workflow, identifier: approval}
        - identifier: approval
          natural_key: *approval
          related:
            create_approval_template:
              name: Onboard this tenant?
              description: The output of the preview job is the plan.
              timeout: 86400
            success_nodes:
              - &onboarding {type: workflow_job_template_node, workflow_job_template: *workflow, identifier: onboard}
        - identifier: onboard
          natural_key: *onboarding
          unified_job_template: *onboard
          related:
            success_nodes:
              - &auditing {type: workflow_job_template_node, workflow_job_template: *workflow, identifier: audit}
        - identifier: audit
          natural_key: *auditing
          unified_job_template: *audit
