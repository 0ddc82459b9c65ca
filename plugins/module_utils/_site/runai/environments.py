"""Internal: the four environments on the native engine, and the order in which they come and go."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Callable, TypeVar

from ..._core.data import Object
from ..._core.errors import Failure, listed
from ..._core.names import STATE_NAMESPACE
from ..._core.run import Deadline, Run, Subject
from ..._core.variables import Variables
from ..._kube.client import Kube
from ..._kube.lock import rehearse_then_apply
from ..._state.ledger import Ledger
from ..._state.served import check_no_tenant_owns
from ..._systems.gpu_operator.health import active_policy
from ..._systems.runai import clusters
from ..._systems.runai.client import Client
from ..._systems.runai.record import Record, all_records, default_name
from ..._systems.runai.teams import check_teams_are_empty, converge_teams, planned_teams, unconfirmed_removals
from .components import ensure_components, remove_components
from .control_plane import check_control_plane, ensure_control_plane, remove_control_plane
from .ingress import ensure_ingress
from .plane import CENTRAL, Plane, central_token, publish_central, read_central, require_central, withdraw_central
from .registry import check_own_token, registry_login
from .synced import await_copies
from .target import Target, await_gpus
from .version import choose_version

T = TypeVar("T")


def ensure_host(host: Kube, target: Target) -> Object:
    settings = target.settings
    check_control_plane(settings, choose_version(host, settings))
    if settings["domain"]:
        check_no_tenant_owns(Ledger(host, target.run).claims(), f"{settings.prefix}domain", settings["domain"])
    # A host whose tenants all have private nodes needs no GPU Operator.
    if settings["min_gpu_nodes"] or active_policy(host):
        await_gpus(host, target.run, settings, settings["min_gpu_nodes"])
    plane = ensure_control_plane(target)[0]
    publish_central(target, plane)
    return {"url": plane.url}


def remove_host(host: Kube, target: Target) -> None:
    if plane := read_central(host):
        names = {record.name for record in all_records(host) if record.url == plane.url}
        try:
            with plane.client(target.run, target.settings["timeout"]) as api:
                names |= {cluster["name"] for cluster in clusters.list_clusters(api)}
        except Failure as failure:
            fix = f"If it is broken for good, delete Secret {STATE_NAMESPACE}/{CENTRAL} and run again."
            raise Failure(f"there is no telling whether clusters are still registered: {failure} {fix}") from None
        refuse_while_registered(sorted(names))
        withdraw_central(host, target.run)
    remove_control_plane(target)


def refuse_while_registered(names: list[str]) -> None:
    if names:
        raise Failure(
            f"clusters {listed(names)} are still registered, and would lose their control plane",
            "offboard those tenants or remove their registrations first.",
        )


def ensure_registration(host: Kube, run: Run, settings: Variables, name: str) -> Object:
    plane = require_central(host)
    with plane.client(run, settings["timeout"]) as api:
        registered = _register(host, api, run, name, _domain(settings, plane, name), plane.version)
    return {"url": plane.url, "cluster_uuid": registered.uuid or None}


def remove_registration(host: Kube, run: Run, name: str, seconds: float, *, has_left: bool) -> None:
    """Deregister a cluster. `has_left` says that it is gone, which the control plane takes minutes to notice."""
    record = Record(host, run, default_name(name))
    if not record.exists:
        return
    # Check the ledger too, since a tenant that is paused, or whose agent is down, shows as not connected.
    claim = None if has_left else Ledger(host, run).claims().get(name)
    is_tenant = claim is not None and claim.runai == "central"
    try:
        with require_central(host).client(run, seconds) as api:
            states = {} if has_left else {each["uuid"]: each["state"] for each in clusters.list_clusters(api)}
            is_connected = states.get(record.uuid) == "Connected"
            if not is_connected and not is_tenant:
                clusters.deregister(api, run, record, name)
                return
    except Failure as failure:
        fix = f"If the control plane is gone for good, delete {record.subject} and run again."
        raise Failure(f"its Run:ai registration is not removed: {failure} {fix}") from None
    fix = "offboard it instead" if is_tenant else "remove environment tenant from it first"
    raise Failure(f"cluster {name} is still {'connected' if is_connected else 'a tenant'}", f"{fix}.")


def ensure_tenant(
    host: Kube, target: Target, name: str, teams: list[Object], *, on_host_nodes: bool, least_nodes: int
) -> Object:
    """Register the cluster with the central control plane, unless it is, and install its components."""
    central = require_central(host)
    plane = replace(central, registry_login=registry_login(target.settings, central.version))
    check_own_token(target.settings, plane.version, [central_token(host)])
    check_central_teams(host, target.run, target.settings, name, teams)
    await_gpus(host if on_host_nodes else target.kube, target.run, target.settings, least_nodes)
    ingress_class = plane.ingress_class if on_host_nodes else ensure_ingress(target)[0]
    if on_host_nodes:
        await_copies(target, ingress_class)
        target.ensure_stack("gpu-placeholder", [], {})
    parameters = {
        "clusterDomain": _domain(target.settings, plane, name),
        "ingressClass": ingress_class,
        "onHostNodes": on_host_nodes,
    }
    return _join(target, plane, host, name, teams, parameters)


def check_central_teams(host: Kube, run: Run, settings: Variables, name: str, teams: list[Object]) -> None:
    """Refuse, before anything is written, to remove a team of the central control plane that is still in use."""
    record = Record(host, run, default_name(name))
    if removals := unconfirmed_removals(record, teams, settings["confirm_delete_teams"]):
        with require_central(host).client(run, settings["timeout"]) as api:
            check_teams_are_empty(api, run, record, removals)


def check_dedicated_teams(target: Target, name: str, teams: list[Object]) -> None:
    """Refuse to remove a team in use from a cluster's own control plane. If that must change first, ask later."""
    record = target.kube and Record(target.kube, target.run, default_name(name))
    if record and (removals := unconfirmed_removals(record, teams, target.settings["confirm_delete_teams"])):
        plane, answers = ensure_control_plane(replace(target, run=target.run.rehearsal()))
        if answers:
            with plane.client(target.run, target.settings["timeout"]) as api:
                check_teams_are_empty(api, target.run, record, removals)


def remove_tenant(target: Target) -> None:
    remove_components(target)
    target.remove_stacks("gpu-placeholder", "ingress")


def ensure_dedicated(target: Target, name: str, teams: list[Object], *, least_nodes: int) -> Object:
    _refuse_the_host(target)
    check_control_plane(target.settings, choose_version(target.kube, target.settings))
    check_dedicated_teams(target, name, teams)
    await_gpus(target.kube, target.run, target.settings, least_nodes)
    plane, answers = ensure_control_plane(target)
    domain = target.settings["cluster_domain"] or plane.domain or None
    parameters = {"clusterDomain": domain, "ingressClass": plane.ingress_class, "onHostNodes": False}
    return _join(target, plane, target.kube if answers else None, name, teams, parameters)


def remove_dedicated(kube: Kube, target: Target, name: str) -> None:
    _refuse_the_host(target)
    remove_components(target)
    remove_control_plane(target)
    Record(kube, target.run, default_name(name)).forget()


def _refuse_the_host(target: Target) -> None:
    """Refuse the cluster of the central control plane, whose namespace and release a dedicated one would share."""
    if target.kube and read_central(target.kube):
        raise Failure("this cluster has the central control plane", "set runai_kubeconfig to the tenant's cluster.")


def _join(target: Target, plane: Plane, keeper: Kube | None, name: str, teams: list[Object], more: Object) -> Object:
    """Register the cluster in `keeper` and install its parts. None plans for a control plane that is not yet up."""
    run = target.run
    if keeper is None:
        known = target.kube and Record(target.kube, run, default_name(name))
        if known and known.uuid:
            run.skip("Run:ai project", "Run:ai's teams were not compared, since its control plane would change first.")
            ensure_components(target, plane, None, known.uuid, known.client_secret, more)
        else:
            run.change(Subject("Run:ai cluster", name), None, {"name": name})
            ensure_components(target, plane, None, "", "", more)
            planned_teams(run, teams, name)
        return {"url": plane.url, "cluster_uuid": (known and known.uuid) or None}
    with plane.client(run, target.settings["timeout"]) as api:
        registered = _register(keeper, api, run, name, more["clusterDomain"], plane.version)
        ensure_components(target, plane, api, registered.uuid, registered.client_secret, more)
        if not run.check_mode:
            clusters.wait_connected(api, run, registered.uuid)
        consent = {"adopt": target.settings["adopt"], "confirmed": target.settings["confirm_delete_teams"]}
        if registered.uuid:
            _with_record(keeper, api, run, name, partial(converge_teams, api, teams=teams, **consent))
        else:
            planned_teams(run, teams, name)
    return {"url": plane.url, "cluster_uuid": registered.uuid or None}


def _register(keeper: Kube, api: Client, run: Run, name: str, domain: str, version: str) -> clusters.Registration:
    return _with_record(
        keeper, api, run, name, lambda each, record: clusters.register(api, each, record, name, domain, version)
    )


def _with_record(keeper: Kube, api: Client, run: Run, name: str, steps: Callable[[Run, Record], T]) -> T:
    """Run the steps under the record's lock, since Run:ai would accept the same cluster or access rule twice."""
    secret, deadline = default_name(name), Deadline(api.timeout)
    return rehearse_then_apply(keeper, run, secret, deadline, lambda each: steps(each, Record(keeper, each, secret)))


def _domain(settings: Variables, plane: Plane, name: str) -> str:
    return str(settings["cluster_domain"] or f"{name}.{plane.domain}")
