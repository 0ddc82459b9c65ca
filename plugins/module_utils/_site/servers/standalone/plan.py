"""Internal: what each control-plane machine needs, and in which order. Every refusal comes from here."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from ...._core import input as _input
from ...._core.data import Object
from ...._core.errors import Failure
from ...._core.names import check_dns_label, check_dns_name
from ...._core.run import Run
from ...._systems.machine.licence import read_platform
from ...._systems.machine.web import API_PORT
from ...._systems.vcluster.request import minor_version
from ...._systems.vcluster.rules import check_version_step
from ...._systems.vcluster.values import MUTATES_FROM
from ..nodes.preflight import ARCHITECTURES, KUBELET_PORT, check_machine
from .endpoints import check_former_endpoints
from .kubeconfig import check_replaceable, check_same_site
from .request import PREFIX, Request, host_of, read_address, read_artifacts, read_endpoint, standalone_request, store_of

_PORTS = (API_PORT, 6443, 2379, 2380, KUBELET_PORT)

Surveys = Mapping[str, Object]


def plan_install(params: Object, run: Run) -> Object:
    host, machines = params["machine"], params["machines"]
    surveys = {name: machine["survey"] for name, machine in machines.items()}
    if len(machines) not in (1, 3):
        why = (
            "An even number survives no more failures than one fewer" if len(machines) % 2 == 0 else "It takes no more"
        )
        raise Failure(f"the inventory has {len(machines)} control-plane nodes. {why}", "list one or three.")
    addresses = {name: read_address(f"the address of {name}", each["address"]) for name, each in machines.items()}
    if len(set(addresses.values())) < len(addresses):
        raise Failure("two control-plane nodes have one address", f"give each its own {PREFIX}address.")
    request = standalone_request(params, next(iter(addresses.values())))
    advertised = addresses[host] if machines[host].get("advertise") else ""
    records = [survey["record"] for survey in filter(_is_member, surveys.values())]
    licensed, gangs = bool(read_platform(params["platform"])), _does_gangs(params, request, records)
    config = request.config(list(addresses.values()), advertised, licensed=licensed, gangs=gangs)
    fixed = {"backing_store": store_of(config), "pod_cidr": request.pod_cidr, "service_cidr": request.service_cidr}
    _check_one_cluster(request.name, surveys)
    _check_node_names(surveys)
    check_replaceable(Path(params["kubeconfig_path"]), request.name)
    _check_own_kubeconfig(params)
    for record in records:
        _check_fixed(record["fixed"], fixed)
    former = check_former_endpoints(run, request, records, addresses.values(), params["abandon_endpoints"])
    remembered = {"endpoint": request.endpoint, "former_endpoints": former, "gangs": gangs}

    order = _order(surveys)
    step = _step(request, params, surveys[host], is_first=host == order[0])
    artifacts = []
    if step == "found":
        request.check_outside_networks(list(addresses.values()))
    if step != "keep":
        # After an earlier run, whatever listens on the ports is ours, so skip that check.
        check_machine(run, host, surveys[host], [] if surveys[host]["record"] else _PORTS, params["min_disk_gib"])
        artifacts = read_artifacts(params, request.version, ARCHITECTURES[surveys[host]["architecture"]])
    if len(machines) > 1 and not params["endpoint"].strip():
        run.warn(f"Workers and clients depend on {request.endpoint} alone; set {PREFIX}endpoint to a load balancer.")
    cni_values = {} if _input.is_blank(params["cni_values"]) else params["cni_values"]
    return {
        "order": order,
        "endpoint": request.endpoint,
        "cni_values": request.cni_values(_input.mapping(f"{PREFIX}cni_values", cni_values)),
        "node": {
            "name": request.name,
            "step": step,
            "version": request.version,
            "kubernetes_version": request.kubernetes_version,
            "fixed": {**fixed, **{key: value for key, value in remembered.items() if value}},
            "artifacts": artifacts,
            "peers": [addresses[name] for name in order if name != host and _is_member(surveys[name])],
            "config": config,
        },
    }


def check_reset(params: Object) -> None:
    name = check_dns_label(f"{PREFIX}name", params["name"].strip())
    if params["confirm_delete"].strip() != name:
        raise Failure(
            f"a reset destroys cluster {name} and all its tenants", f"to confirm, set {PREFIX}confirm_delete={name}."
        )
    _check_one_cluster(name, {host: machine["survey"] for host, machine in params["machines"].items()})
    _check_own_kubeconfig(params)


def _does_gangs(params: Object, request: Request, records: list[Object]) -> bool:
    """Say whether to serve the API that gangs need. Unasked, a cluster stays as it is, since a change restarts it."""
    if _input.is_blank(params["gangs"]):
        return not records or any(record["fixed"].get("gangs") for record in records)
    is_wanted = _input.switch(f"{PREFIX}gangs", params["gangs"])
    if is_wanted and minor_version(request.kubernetes_version) < MUTATES_FROM:
        raise Failure(
            f"{PREFIX}gangs needs Kubernetes 1.34 or later, not {request.kubernetes_version}",
            f"raise {PREFIX}kubernetes_version, or remove {PREFIX}gangs.",
        )
    return is_wanted


def _check_own_kubeconfig(params: Object) -> None:
    machines, endpoint = params["machines"], params["endpoint"].strip()
    hosts = [read_address(f"the address of {name}", each["address"]) for name, each in machines.items()]
    authorities = [each for machine in machines.values() for each in machine["survey"]["control_plane_ca"]]
    balancer = [host_of(read_endpoint(endpoint))] if endpoint else []
    check_same_site(Path(params["kubeconfig_path"]), authorities, [*hosts, *balancer])


def _is_member(survey: Object) -> bool:
    """Say whether the machine is a control-plane member. Its version is recorded only once it was seen ready."""
    return bool(survey["has_control_plane"] and "version" in survey["record"])


def _order(surveys: Surveys) -> list[str]:
    """Order the machines: members first, broken before working. Without members, one that began founding leads."""

    def rank(name: str) -> tuple[bool, bool, bool]:
        survey = surveys[name]
        return not _is_member(survey), not survey["control_plane_ca"], survey["is_serving"]

    return sorted(surveys, key=rank)


def _step(request: Request, params: Object, survey: Object, *, is_first: bool) -> str:
    if not _is_member(survey):
        return "found" if is_first else "join"
    record = survey["record"]
    versions = {"version": request.version, "kubernetes_version": request.kubernetes_version}
    moves = {key: wanted for key, wanted in versions.items() if record[key] != wanted}
    begun = record.get("upgrading_to", {})
    for key, version in begun.items():
        check_version_step(f"{PREFIX}{key}", version, versions[key])
    if begun and not params["upgrade"]:
        settings = " and ".join(f"{PREFIX}{key}={value}" for key, value in begun.items())
        raise Failure("an upgrade of this node has begun", f"finish it with {settings}, and {PREFIX}upgrade=true.")
    for key, wanted in moves.items():
        check_version_step(f"{PREFIX}{key}", record[key], wanted)
        if not params["upgrade"]:
            raise Failure(
                f"{PREFIX}{key} would change from {record[key]} to {wanted}, and vCluster documents no way to upgrade.",
                f"Restore it, or take a snapshot and set {PREFIX}upgrade=true to rerun the installer node by node.",
            )
    return "upgrade" if moves or begun else "keep"


def _check_one_cluster(name: str, surveys: Surveys) -> None:
    for host, survey in surveys.items():
        record = survey["record"]
        if record.get("role") != "control-plane" and (record or survey["is_joined"]):
            raise Failure(f"{host} is a node of a cluster already", "remove it from that one first.")
        if not record and (survey["has_control_plane"] or survey["control_plane_ca"]):
            raise Failure(f"{host} holds a vCluster that this role did not install", "use its kubeconfig, or reset it.")
        if record and record["cluster"] != name:
            raise Failure(f"{host} belongs to cluster {record['cluster']}", f"correct {PREFIX}name or the inventory.")
    holders = {host: set(survey["control_plane_ca"]) for host, survey in surveys.items() if survey["control_plane_ca"]}
    if holders and not set.intersection(*holders.values()):
        raise Failure(f"{', '.join(holders)} hold different clusters of one name", "list the nodes of one only.")


def _check_node_names(surveys: Surveys) -> None:
    """Refuse duplicate host names, as servers from one image have, since each control-plane Node takes its server's."""
    hosts: dict[str, str] = {}
    for host, survey in surveys.items():
        name = check_dns_name(f"the host name of {host}", survey["node_name"])
        if hosts.setdefault(name, host) != host:
            raise Failure(f"{hosts[name]} and {host} both have the host name {name}", "change one with hostnamectl.")


def _check_fixed(installed: Object, wanted: Object) -> None:
    for what, value in wanted.items():
        if installed.get(what, value) != value:
            raise Failure(
                f"{what} is fixed at the first start and would change from {installed[what]} to {value}",
                "restore the settings and the number of control-plane nodes, or reset the cluster.",
            )
