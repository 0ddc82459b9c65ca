argument_specs:
  main:
    short_description: Harden an InfiniBand fabric and keep its partitions
    description:
      - Puts each node's ports in its owner's partition, applies a security profile, restarts the manager if that is
        allowed, and verifies the result.
      - Entry C(audit) only verifies, and registers C(ib_fabric_audit).
      - The tenant role calls entries C(check_tenant), C(sync_tenant) and C(read_partitions), whose modules validate their input.
    options:
      ib_fabric_backend:
        type: str
        required: true
        choices: [ufm, opensm]
        description: The fabric's manager.
      ib_fabric_kubeconfig:
        type: raw
        description: The host cluster's kubeconfig, as a path or its content. By default, the environment's.
      ib_fabric_context:
        type: str
        description: The context in that kubeconfig.
      ib_fabric_node_guids:
        type: raw
        description:
          - The port GUIDs of each node, by its name. They are stored in the cluster. An empty list forgets a node.
          - Leaving a node out changes nothing. Each GUID can belong to only one node.
      ib_fabric_pool_pkey:
        type: raw
        default: "0xfff"
        description:
          - The partition of host nodes that no tenant owns.
          - It must be outside O(ib_fabric_pkey_range).
      ib_fabric_pkey_range:
        type: raw
        default: 0x1000-0x1fff
        description:
          - The PKeys from which tenants get theirs.
          - A tenant can choose one with C(tenant_ib_pkey).
      ib_fabric_shared_pkeys:
        type: raw
        description: Partitions that the site shares on purpose, such as storage. They are left alone.
      ib_fabric_manager_host:
        type: str
        description:
          - The inventory host of OpenSM or the active UFM. By default, the first in group C(fabric_managers).
          - Without such a host, UFM's partitions are kept and verified over REST, and no profile is applied.
      ib_fabric_become:
        type: bool
        default: true
        description: Whether to become root on that host.
      ib_fabric_config_dir:
        type: str
        description: The manager's folder, by default C(/opt/ufm/files/conf) or C(/etc/opensm).
      ib_fabric_pid_file:
        type: str
        description: A file with OpenSM's process ID. By default, every process called C(opensm) on the host is meant.
      ib_fabric_diags_dir:
        type: str
        description: The folder with the programs of infiniband-diags, for OpenSM. By default they are looked for.
      ib_fabric_timeout:
        type: int
        default: 120
        description: Seconds to wait for a change to show.
      ib_fabric_ufm_url:
        type: str
        description: UFM's HTTPS address, which the control machine calls.
      ib_fabric_ufm_username:
        type: str
        description: The user for a basic login.
      ib_fabric_ufm_password:
        type: str
        no_log: true
        description: That user's password.
      ib_fabric_ufm_token:
        type: str
        no_log: true
        description: An access token, in place of a user.
      ib_fabric_ufm_client_cert:
        type: str
        description: A PEM file with a client certificate, in place of a user.
      ib_fabric_ufm_client_key:
        type: str
        description: A PEM file with that certificate's key.
      ib_fabric_ufm_ca_cert:
        type: str
        description: A PEM file with the authority that signed UFM's certificate.
      ib_fabric_ufm_validate_certs:
        type: bool
        default: true
        description: Whether to verify UFM's certificate.
      ib_fabric_state:
        type: str
        choices: [present, absent]
        default: present
        description: V(absent) removes the pool's partition and the stored GUIDs. The profile stays.
      ib_fabric_confirm_delete:
        type: raw
        description: The pool's PKey, needed for removal.
      ib_fabric_profile:
        type: str
        choices: [general, bare_metal_cloud, secured_bare_metal_cloud]
        default: bare_metal_cloud
        description: The security profile. With V(general), partitions are left alone.
      ib_fabric_confirm_downgrade:
        type: str
        description:
          - The profile's name, needed when it is weaker than the one that the fabric has.
          - A downgrade keeps the allowed subnet managers, and keeps the keys unless O(ib_fabric_clear_keys) is set.
      ib_fabric_management_keys:
        type: dict
        no_log: true
        description: Any of C(m_key), C(sm_key), C(sa_key) and C(key_mgr_seed), from Vault. The others are generated once.
      ib_fabric_rotate_keys:
        type: list
        elements: str
        description:
          - The keys to replace in this run.
          - Pass it with C(-e), for one run. Rotating the M_Key can lock the manager out of the ports. With OpenSM,
            rotating or clearing it needs O(ib_fabric_restart) in the same run.
      ib_fabric_clear_keys:
        type: bool
        default: false
        description: With a profile that has no keys, whether to go back to the stock ones.
      ib_fabric_allowed_sm_guids:
        type: raw
        description: The port GUID of every UFM, standby too. The secured profile needs it.
      ib_fabric_static_topology:
        type: bool
        description:
          - Whether only the links in UFM's C(topoconfig.conf) join the fabric. By default it is left as it is.
          - UFM must have generated that file first.
      ib_fabric_prune:
        type: bool
        default: false
        description: Whether to remove partitions in the tenants' range that no tenant has.
      ib_fabric_restart:
        type: bool
        default: false
        description:
          - Whether the manager may be restarted when its files have changed.
          - The role knows only of its own edits. After editing the files by hand, restart the manager yourself.
      ib_fabric_ha:
        type: bool
        default: false
        description: Whether UFM runs as a high-availability pair.
      ib_fabric_restart_commands:
        type: list
        elements: list
        description:
          - The commands that restart the manager, each a list of arguments.
          - By default C(systemctl restart), or for a high-availability pair C(ufm_ha_cluster stop) and C(start).
      ib_fabric_recovery_timeout:
        type: int
        default: 600
        description: Seconds to wait for the manager to come back, before its earlier files are restored.
