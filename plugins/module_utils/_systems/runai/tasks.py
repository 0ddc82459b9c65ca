"""Internal: the logic of the department, project and access rule modules."""

from __future__ import annotations

from ..._core.data import Object
from ..._core.errors import Failure
from ..._core.input import is_blank
from ..._core.run import Run
from .access import SUBJECTS, describe_rule, ensure_rule, like, new_rule, remove_rule
from .client import Client, log_in
from .clusters import find_cluster, require_cluster
from .declared import read_line, read_member, read_name, read_share
from .options import LOGIN_OPTIONS
from .organization import Organization
from .removal import check_may_remove, remove_department, remove_project
from .units import DEFAULT, UnitRequest, describe_unit, ensure_unit

IN_CLUSTER_OPTIONS: Object = {**LOGIN_OPTIONS, "cluster": {"type": "str", "required": True}}
STATE_OPTION: Object = {"state": {"type": "str", "choices": ["present", "absent"], "default": "present"}}
CONFIRM_OPTION: Object = {"confirm_delete": {"type": "str"}}
SCOPE_OPTIONS: Object = {"department": {"type": "str"}, "project": {"type": "str"}}
UNIT_OPTIONS: Object = {
    **IN_CLUSTER_OPTIONS,
    **STATE_OPTION,
    "name": {"type": "str", "required": True},
    "description": {"type": "str"},
    "node_pool": {"type": "str", "default": DEFAULT},
    "gpus": {"type": "raw"},
    "gpu_limit": {"type": "raw"},
    "gpu_weight": {"type": "raw"},
    "default_node_pools": {"type": "list", "elements": "str"},
}


def manage_unit(kind: str, params: Object, run: Run) -> Object:
    request = _unit_request(kind, params)
    with log_in(params, run) as api:
        org = _organization(api, params)
        if org and params["state"] == "present":
            return {kind: describe_unit(org, kind, ensure_unit(org, run, request))}
        if org and kind == "department":
            remove_department(org, run, request.name)
        elif org:
            is_confirmed, consent = _confirmation(params, request.name)
            remove_project(org, run, request.name, is_confirmed=is_confirmed, consent=consent)
    return {}


def empty_cluster(api: Client, run: Run, uuid: str, params: Object) -> None:
    """End a cluster's workloads if that is confirmed, since its forced deletion alone would leave them running."""
    cluster = find_cluster(api, uuid) if uuid else None
    if not cluster:
        return
    org = Organization(api, cluster["name"], uuid)
    is_confirmed, consent = _confirmation(params, params["name"].strip())
    for name, project in sorted(org.units("project").items()):
        contents = check_may_remove(org, project, is_confirmed=is_confirmed, consent=consent)
        # The cluster itself deletes them, so Run:ai would wait for ever for one that is gone.
        if contents and cluster["state"] == "Connected":
            remove_project(org, run, name, is_confirmed=True, consent=consent)


def read_units(kind: str, params: Object, run: Run) -> Object:
    wanted = {key: value for key in ("name", "department") if (value := _name(params, key))}
    with log_in(params, run) as api:
        org = _required_organization(api, params)
        named = [unit for name, unit in sorted(org.units(kind).items()) if wanted.get("name", name) == name]
        units = [describe_unit(org, kind, org.with_all_settings(kind, unit)) for unit in named]
    return {f"{kind}s": [unit for unit in units if wanted.items() <= unit.items()]}


def manage_rule(params: Object, run: Run) -> Object:
    member = read_member("the rule", {key: params[key] for key in (*SUBJECTS, "role")})
    kind, name = _scope(params)
    with log_in(params, run) as api:
        org = _organization(api, params)
        if not org or (params["state"] == "absent" and name and name not in org.units(kind)):
            return {}
        scope = org.scope(kind, name)
        rule = new_rule(org, scope, member)
        if params["state"] == "present":
            return {"access_rule": describe_rule(scope, ensure_rule(org, run, scope, rule))}
        for live in like(rule, org.rules(scope)):
            remove_rule(org, run, scope, live)
    return {}


def read_rules(params: Object, run: Run) -> Object:
    kind, name = _scope(params)
    with log_in(params, run) as api:
        org = _required_organization(api, params)
        scopes = [org.scope(kind, name)]
        if not name:
            scopes += [org.scope(each, unit) for each in SCOPE_OPTIONS for unit in sorted(org.units(each))]
        return {"access_rules": [describe_rule(scope, rule) for scope in scopes for rule in org.rules(scope)]}


def _unit_request(kind: str, params: Object) -> UnitRequest:
    share, pools, description = read_share("", params), params["default_node_pools"], params["description"]
    return UnitRequest(
        kind,
        read_name("name", params["name"]),
        {_name(params, "node_pool") or DEFAULT: share},
        description=description and read_line("description", description),
        default_node_pools=pools and [read_name("default_node_pools", pool) for pool in pools if not is_blank(pool)],
        department=_name(params, "department"),
        namespace=_name(params, "namespace"),
    )


def _confirmation(params: Object, name: str) -> tuple[bool, str]:
    """Say whether the task confirms the deletion of this name, and how it would."""
    return (params["confirm_delete"] or "").strip() == name, f"confirm_delete: {name}"


def _scope(params: Object) -> tuple[str, str]:
    named = [(kind, name) for kind in SCOPE_OPTIONS if (name := _name(params, kind))]
    if len(named) > 1:
        raise Failure("give department or project, not both", "with neither, the scope is the whole cluster.")
    # A variable that came out empty must not widen a rule to the cluster.
    for kind in SCOPE_OPTIONS if not named else ():
        if params[kind] is not None:
            raise Failure(f"{kind} is empty", "name one, or leave the option out to mean the whole cluster.")
    return named[0] if named else ("cluster", "")


def _name(params: Object, option: str) -> str | None:
    return None if is_blank(params.get(option)) else read_name(option, params[option])


def _organization(api: Client, params: Object) -> Organization | None:
    """Return the cluster's organization, or None if state is absent and the cluster does not exist either."""
    if params["state"] == "absent" and not find_cluster(api, params["cluster"].strip()):
        return None
    return _required_organization(api, params)


def _required_organization(api: Client, params: Object) -> Organization:
    cluster = require_cluster(api, params["cluster"].strip())
    return Organization(api, cluster["name"], cluster["uuid"])
