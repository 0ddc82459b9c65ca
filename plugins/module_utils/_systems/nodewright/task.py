"""Internal: one run of the node_package module."""

from __future__ import annotations

from ..._core.data import Object
from ..._core.errors import Failure
from ..._core.input import is_blank
from ..._core.run import Deadline, Run
from ..._kube.client import Kube
from ..._kube.drain import Evictor
from ..._kube.kinds import NODE
from ..._kube.objects import name_of
from .api import Api, discover, not_installed, running_operator
from .apply import apply
from .ownership import check_may_touch
from .removal import Removal, remove, remove_remains
from .request import (
    CONTENT_OPTIONS,
    SELECTOR_OPTIONS,
    Request,
    check_name,
    node_selector,
    read_consent,
    spec_and_policy,
)
from .waiting import Watcher, warn_of_gaps


def read_request(params: Object) -> Request:
    """Build the request from the module's options, with every check that needs no cluster."""
    name = check_name(params["name"].strip())
    if params["timeout"] < 1:
        raise Failure(f"timeout is {params['timeout']}", "write a number of seconds above 0.")
    if params["state"] != "present":
        if (params["confirm_delete"] or "").strip() != name:
            raise Failure(f"state {params['state']} deletes it", f"confirm that with confirm_delete: {name}.")
        return Request(name, consent=read_consent(params))
    spec = policy = None
    if params["packages"] is not None or params["preset"]:
        spec, policy = spec_and_policy(name, params, node_selector(params))
    elif given := [option for option in (*SELECTOR_OPTIONS, *CONTENT_OPTIONS) if not is_blank(params[option])]:
        raise Failure(f"{given[0]} is given without packages", "a task that edits the resource describes all of it.")
    ignore, unignore = ({node.strip() for node in params[key] or []} for key in ("ignore_nodes", "unignore_nodes"))
    if ignore & unignore:
        raise Failure(f"{min(ignore & unignore)} is in both ignore_nodes and unignore_nodes", "keep it in one.")
    controls = ("all_at_once", "allow_no_nodes", "adopt", "wait", "paused", "disabled", "reset")
    ignored = {**dict.fromkeys(ignore, True), **dict.fromkeys(unignore, False)}
    chosen = {option: params[option] for option in controls}
    return Request(name, spec, policy, consent=read_consent(params), ignored=ignored, **chosen)


def perform(kube: Kube, run: Run, request: Request, params: Object, evictor: Evictor) -> Object:
    api, resources = discover(kube)
    live = next((resource for resource in resources if name_of(resource) == request.name), None)
    if params["state"] != "present":
        return _delete(kube, run, api, request, live, params, evictor)
    if api is None:
        raise not_installed(kube)
    plan = apply(kube, run, api, request, live, kube.find(NODE), evictor)
    watcher = Watcher(
        kube, run, api, request.name, running_operator(kube, api), evictor=evictor if request.wait else None
    )
    if request.wait and not run.check_mode:
        try:
            watcher.until_finished(Deadline(params["timeout"]))
        except Failure as failure:
            failure.result["plan"] = plan
            raise
    else:
        watcher.look()
    result = watcher.result()
    warn_of_gaps(run, result)
    return {**result, "plan": plan}


def _delete(
    kube: Kube, run: Run, api: Api | None, request: Request, live: Object | None, params: Object, evictor: Evictor
) -> Object:
    name = request.name
    gone = {"name": name, "status": "absent", "nodes": {}}
    if api is None:
        return gone
    if live is None:
        remove_remains(kube, run, api, name)
        return gone
    check_may_touch(live, adopt=params["adopt"])
    how = Removal(
        uninstall_all=params["state"] == "uninstalled",
        all_at_once=params["all_at_once"],
        give_up_failed=bool(params["reset"]),
        wait=params["wait"],
        abandon_nodes=request.consent.abandon_nodes,
        evictor=evictor,
    )
    plan = remove(kube, run, api, live, how, Deadline(params["timeout"]))
    return {**gone, "status": "absent" if how.wait else "deleting", "plan": plan}
