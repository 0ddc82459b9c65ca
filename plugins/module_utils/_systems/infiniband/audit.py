"""Internal: audit a fabric's configuration files, its running manager and its ports. No key is shown."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from ..._core.data import Object
from ..._core.errors import Failure, listed
from ..._core.run import Run
from .base.conf_file import number
from .base.guids import format_guid, parse_guids, some_guids
from .base.model import Manager, Partition, Partitions, full_by_exception
from .base.pkeys import parse_pkey, parse_pkeys
from .configuration import Configuration
from .controls import ALL_ONES, GV, KEYS, SETTABLE, SM, STATIC_TOPOLOGY, Control, Key
from .findings import FAIL, NOT_CHECKED, PASS, Findings
from .layout import EXCEPTION_FIX
from .manager import open_manager
from .opensm.manager import OpenSM
from .ufm.manager import Ufm

_RERUN = "Run site.yml."


def audit_fabric(params: Object, run: Run) -> Object:
    findings, facts = Findings(params["backend"], params["profile"]), Object()
    shared, expected = parse_pkeys("shared_pkeys", params["shared_pkeys"]), params["partitions"]
    if expected is not None:
        expected = {parse_pkey("partitions", pkey): parse_guids("partitions", expected[pkey]) for pkey in expected}
    for earlier in params["combine_with"]:
        if earlier.get("status") in (PASS, FAIL, NOT_CHECKED):
            findings.add(*(str(earlier.get(field, "")) for field in ("control", "status", "evidence", "fix")))
    if params["backend"] == "opensm" or params["config_dir"] or not params["ufm_url"]:
        config = Configuration(params)
        audit_files(findings, config)
        cloud_profile = {"cloud_profile": config.files[GV].get("cloud_profile")} if config.is_ufm else {}
        facts = {"restart_required": config.restart_required, **cloud_profile}
    if params["backend"] == "opensm" or params["ufm_url"]:
        with open_manager(params, run) as manager:
            if isinstance(manager, Ufm):
                _audit_ufm(findings, manager)
            if not isinstance(manager, OpenSM) or _audit_opensm(findings, manager):
                _audit_partitions(findings, manager, expected, shared)
                facts |= {} if expected is None else _placement(manager, expected, shared)
    return {**findings.report(), **facts}


def audit_files(findings: Findings, config: Configuration) -> None:
    for control in SETTABLE:
        if control.key:
            _audit_key(findings, config, control.key)
        elif config.is_ufm or control.name != "default_partition":
            findings.judge(control.name, *_audit_settings(config, control))
    restart = config.restart_required
    evidence = "The files have changed since it started." if restart else "No change of ours awaits a restart."
    findings.judge("restarted", not restart, evidence, "Restart it, or run site.yml with ib_fabric_restart: true.")
    if not config.is_ufm:
        return
    allowed, own = config.allowed_sms(), config.own_guid()
    evidence = f"{SM} allows {some_guids(allowed)}." if allowed else f"{SM} has no well-formed allowed_sm_guids."
    findings.judge("allowed_sm_guids", bool(allowed) and (not own or own in allowed), evidence)
    enabled, evidence = _audit_settings(config, STATIC_TOPOLOGY)
    fix = "Have UFM generate topoconfig.conf, and apply the profile with static_topology."
    findings.judge("static_topology", enabled and config.has_topology(), evidence, fix)
    findings.add("other_keys", NOT_CHECKED, "Their options are not documented.", "See UFM's own security report.")


def _audit_ufm(findings: Findings, ufm: Ufm) -> None:
    _audit_default(findings, ufm)
    settings = ufm.settings()
    for name in ("m_key", "sm_key", "sa_key"):
        if (value := number(str(settings.get(name)))) is not None:
            is_set = value not in (0, KEYS[name].stock)
            findings.judge_running(name, is_set, f"UFM runs with {'a' if is_set else 'the stock'} {name}.")
    if isinstance(per_port := settings.get("m_key_per_port"), bool):
        findings.judge_running("m_key_per_port", per_port, f"UFM runs with m_key_per_port {str(per_port).lower()}.")
    # False proves nothing, since part_enforce can turn it off too.
    if settings.get("no_partition_enforcement") is True:
        findings.judge_running("switch_enforcement", False, "UFM runs with no_partition_enforcement true.")
    findings.add("port_tables", NOT_CHECKED, "REST shows UFM's model, not the ports.", "Run smpquery pkeys on a node.")


def _audit_opensm(findings: Findings, opensm: OpenSM) -> bool:
    """Audit the default partition and the ports' PKey tables, and return whether OpenSM can load its partitions."""
    opensm.ports()
    try:
        opensm.check_file_is_not_lost()
        rules = opensm.rules
    except Failure as failure:
        findings.judge("default_partition", False, f"As it stands, {failure}", "Correct the file, and run site.yml.")
        return False
    _audit_default(findings, opensm)
    wrong = [f"{format_guid(guid)} has {table}" for guid, table in opensm.mismatches(rules).items()]
    if wrong:
        findings.judge("port_tables", False, f"Against the rules, {listed(wrong)}.", _RERUN)
    elif silent := opensm.silent_ports():
        findings.add("port_tables", NOT_CHECKED, f"Port {some_guids(silent)} does not answer.", "Check its link.")
    else:
        findings.judge("port_tables", True, f"The tables of {len(opensm.ports())} ports match the rules.")
    return True


def _audit_partitions(
    findings: Findings, manager: Manager, expected: Mapping[int, list[int]] | None, shared: Collection[int]
) -> None:
    partitions, ports = manager.partitions(), manager.ports().keys()
    homes = _pkeys_by_port(partitions, ports, shared)
    bridges = [f"{format_guid(guid)} is in {' and '.join(pkeys)}" for guid, pkeys in homes.items() if len(pkeys) > 1]
    evidence = f"Port {listed(bridges)}." if bridges else f"Each of {len(homes)} ports is in one, shared ones aside."
    findings.judge("one_partition", not bridges, evidence, f"{_RERUN} Declare any partition that is shared on purpose.")
    joining = [hex(pkey) for pkey in shared if pkey in partitions and _joins_owners(partitions[pkey], homes)]
    evidence = f"Owners reach each other in {listed(joining)}." if joining else f"{len(shared)} are declared."
    findings.judge("shared_partitions", not joining, evidence, "Unless that is meant, make the nodes limited members.")
    if expected is None:
        findings.add("partition_members", NOT_CHECKED, "The owners were not given.", "Give partitions.")
        return
    if full := full_by_exception(manager, [guid for guids in expected.values() for guid in guids]):
        evidence = f"Port {some_guids(full)} is a full member of the default partition, and so reaches every tenant."
        findings.judge("default_partition", False, evidence, f"By hand, {EXCEPTION_FIX}.")
    faults = [fault for pkey, guids in expected.items() for fault in _faults(partitions, pkey, set(guids), ports)]
    evidence = f"Partition {listed(faults)}." if faults else f"{len(expected)} partitions are as the ledger says."
    findings.judge("partition_members", not faults, evidence, _RERUN)


def _placement(manager: Manager, expected: Mapping[int, list[int]], shared: Collection[int]) -> Object:
    """Return the misplaced ports and unowned partitions, so that the fleet's audit can name each port's owner."""
    partitions, ports = manager.partitions(), manager.ports().keys()
    homes = _pkeys_by_port(partitions, ports, shared)
    wanted = {guid: hex(pkey) for pkey, guids in expected.items() for guid in guids}
    ours = set(map(hex, expected))

    def is_misplaced(guid: int) -> bool:
        if guid not in wanted:
            return not ours.isdisjoint(homes[guid])
        # A port that is down cannot be added.
        return homes[guid] != [wanted[guid]] if guid in homes else guid in ports

    return {
        "misplaced_ports": [
            {"guid": format_guid(guid), "expected": wanted.get(guid), "found": homes.get(guid, [])}
            for guid in sorted(filter(is_misplaced, {*wanted, *homes}))
        ],
        "unowned_partitions": [hex(pkey) for pkey in sorted(partitions.keys() - {*expected, *shared})],
    }


def _pkeys_by_port(partitions: Partitions, ports: Collection[int], shared: Collection[int]) -> dict[int, list[str]]:
    homes: dict[int, list[str]] = {}
    for pkey, partition in partitions.items():
        for guid in () if pkey in shared else {*partition.members, *partition.holds(ports if partition.groups else ())}:
            homes.setdefault(guid, []).append(hex(pkey))
    return homes


def _joins_owners(shared: Partition, homes: Mapping[int, list[str]]) -> bool:
    guids = shared.holds(homes)
    has_full = any(shared.membership_of(guid) == "full" for guid in guids)
    return has_full and len({homes[guid][0] for guid in guids}) > 1


def _faults(partitions: Partitions, pkey: int, guids: set[int], ports: Collection[int]) -> list[str]:
    partition = partitions.get(pkey, Partition(pkey))
    foreign = some_guids(partition.members.keys() - guids) or listed([*partition.groups])
    missing = some_guids(guid for guid in guids if guid in ports and guid not in partition.members)
    return [f"{pkey:#x} {verb} {which}" for verb, which in (("has foreign port", foreign), ("lacks", missing)) if which]


def _audit_default(findings: Findings, manager: Manager) -> None:
    membership = manager.default_membership()
    if membership == "unknown":
        findings.add("default_partition", NOT_CHECKED, "UFM does not report it.", "Upgrade UFM to 6.19 or later.")
    else:
        evidence = f"Hosts are {membership} members of 0x7fff."
        findings.judge_running("default_partition", membership == "limited", evidence)


def _audit_key(findings: Findings, config: Configuration, key: Key) -> None:
    value = config.key(key)
    if config.is_randomized(key):
        findings.judge(key.name, True, f"{GV} has randomize_sa_key = true.")
    elif value == ALL_ONES and not config.is_ufm:
        evidence = f"{key.name} is all ones, which OpenSM takes literally."
        findings.judge(key.name, False, evidence, f"Apply the profile with rotate_keys: [{key.name}].")
    else:
        findings.judge(key.name, bool(value), f"The files have {'a' if value else 'the stock'} {key.name}.")


def _audit_settings(config: Configuration, control: Control) -> tuple[bool, str]:
    wrong = [setting for setting in control.settings if not config.has(setting, setting.hardened)]
    shown = [f"{each.name} {config.get(each) or 'unset'} in {each.file}" for each in wrong or control.settings]
    return not wrong, f"Found {listed(shown)}."
