"""Internal: the documented settings behind each profile. Whether UFM's profiles set just these is unpublished."""

from __future__ import annotations

from dataclasses import dataclass

PROFILES = ("general", "bare_metal_cloud", "secured_bare_metal_cloud")
GENERAL, BARE_METAL, SECURED, OPTIONAL = range(4)
GV, SM = "gv.cfg", "opensm.conf"


@dataclass(frozen=True)
class Setting:
    name: str
    hardened: str
    weak: str | None = None
    """The value that a weaker profile restores. None leaves the setting as it is."""
    file: str = SM
    section: str = ""
    """The section in gv.cfg. Where it is not documented, only an existing line is changed."""
    is_stock: bool = False
    """Whether the default is already hardened, so that no line is needed."""


@dataclass(frozen=True)
class Key:
    name: str
    stock: int


@dataclass(frozen=True)
class Control:
    name: str
    title: str
    severity: str
    level: int
    settings: tuple[Setting, ...] = ()
    key: Key | None = None
    upstream: bool = False
    """Whether plain OpenSM supports it, and not only NVIDIA's subnet manager."""
    locks_ports: bool = False
    """Whether it locks the ports, so that only clearing the keys undoes it."""


def _class_key(name: str, title: str, *more: Setting) -> Control:
    # 0 would leave the ports locked; 1 clears their keys.
    return Control(name, title, "medium", SECURED, (Setting(f"{name}_enable", "2", "1"), *more), locks_ports=True)


SETTABLE = (
    Control(
        "default_partition",
        "The default partition is limited",
        "critical",
        BARE_METAL,
        (Setting("default_membership", "limited", "full", GV, "MngNetwork"),),
        upstream=True,
    ),
    Control(
        "switch_enforcement",
        "Switches enforce partitions",
        "critical",
        BARE_METAL,
        (Setting("part_enforce", "both", is_stock=True), Setting("no_partition_enforcement", "FALSE", is_stock=True)),
        upstream=True,
    ),
    Control("m_key", "The M_Key is set", "critical", SECURED, key=Key("m_key", 0), upstream=True, locks_ports=True),
    Control(
        "m_key_protection",
        "Ports answer only to the M_Key",
        "high",
        SECURED,
        (Setting("m_key_protection_level", "2", "0"), Setting("m_key_lease_period", "60", "0")),
        upstream=True,
        locks_ports=True,
    ),
    Control(
        "m_key_per_port",
        "Each port has its own M_Key",
        "high",
        SECURED,
        (Setting("m_key_per_port", "TRUE", "FALSE"), Setting("m_key_per_port", "true", "false", GV)),
        locks_ports=True,
    ),
    Control("sm_key", "The SM_Key is set", "high", SECURED, key=Key("sm_key", 1), upstream=True, locks_ports=True),
    Control("sa_key", "The SA_Key is set", "high", SECURED, key=Key("sa_key", 1), upstream=True, locks_ports=True),
    # The seed is needed to clear the keys that came from it, so it is never cleared.
    Control("key_mgr_seed", "The VS, CC and N2N keys have their own seed", "low", SECURED, key=Key("key_mgr_seed", 0)),
    _class_key(
        "vs_key",
        "Vendor-specific MADs need a key",
        Setting("vs_key_ci_protect_bits", "1"),
        Setting("vs_key_lease_period", "60"),
    ),
    _class_key("cc_key", "Congestion control MADs need a key"),
    _class_key("n2n_key", "Node-to-node MADs need a key"),
    Control(
        "sa_trust",
        "The SA limits untrusted requests",
        "high",
        SECURED,
        (
            Setting("sa_enhanced_trust_model", "TRUE", "FALSE"),
            Setting("sa_etm_max_num_mcgs", "128"),
            Setting("sa_etm_max_num_srvcs", "32"),
            Setting("sa_etm_max_num_event_subs", "32"),
            Setting("sa_etm_allow_untrusted_proxy_requests", "FALSE"),
            Setting("sa_etm_allow_untrusted_guidinfo_rec", "FALSE"),
            Setting("sa_etm_allow_guidinfo_rec_by_vf", "FALSE"),
            Setting("sa_check_sgid_spoofing", "TRUE"),
        ),
    ),
    Control(
        "mad_limiter",
        "MADs are rate-limited",
        "medium",
        SECURED,
        (Setting("mad_limiter_enabled", "true", "false", GV, "MADLimiter"),),
    ),
)
ALLOWED_SMS = Control("allowed_sm_guids", "Only listed subnet managers may run", "high", SECURED)
STATIC_TOPOLOGY = Control(
    "static_topology",
    "Only listed links join the fabric",
    "low",
    OPTIONAL,
    (Setting("topoconfig_enabled", "true", "false", GV, "SubnetManager"),),
)
OTHER_KEYS = Control("other_keys", "The PM, AM, job and service keys are set", "medium", SECURED)
RESTARTED = Control("restarted", "The manager runs with its files' settings", "high", GENERAL, upstream=True)
ONE_PARTITION = Control("one_partition", "No port joins two partitions", "critical", BARE_METAL, upstream=True)
MEMBERS = Control("partition_members", "Partitions hold their owners' ports", "critical", BARE_METAL, upstream=True)
PORT_TABLES = Control("port_tables", "The ports hold the PKeys that they should", "critical", BARE_METAL, upstream=True)
SHARING = Control("shared_partitions", "Shared partitions keep tenants apart", "high", OPTIONAL, upstream=True)

CONTROLS = (
    *SETTABLE,
    ALLOWED_SMS,
    STATIC_TOPOLOGY,
    OTHER_KEYS,
    RESTARTED,
    ONE_PARTITION,
    MEMBERS,
    PORT_TABLES,
    SHARING,
)
KEYS = {control.key.name: control.key for control in SETTABLE if control.key}
# NVIDIA's subnet manager then chooses a random key. OpenSM uses this very number.
ALL_ONES = 2**64 - 1


def unsupported(backend: str, level: int) -> list[str]:
    return [each.name for each in CONTROLS if backend == "opensm" and not each.upstream and each.level <= level]
