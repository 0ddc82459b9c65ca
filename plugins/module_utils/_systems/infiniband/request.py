"""Internal: turn ib_partition's options into a layout."""

from __future__ import annotations

from ..._core.data import Object
from ..._core.errors import Failure
from .base.guids import parse_guids, some_guids
from .base.model import Manager, Partition, guids_of_hosts
from .base.pkeys import items, parse_pkey, parse_pkeys, parse_range
from .layout import Layout, Wanted
from .opensm.rules import RATE_CODES


def partition_layout(params: Object, manager: Manager) -> Layout:
    pkey = parse_pkey("pkey", params["pkey"])
    take_from, shared, keep = (parse_pkeys(name, params[name]) for name in ("take_from", "shared_pkeys", "keep_pkeys"))
    prune = parse_range("prune_range", params["prune_range"]) if params["prune_range"] else None
    wanted = Wanted(pkey, [])
    if params["state"] == "absent" and (params["guids"] or params["hosts"] or params["append"]):
        raise Failure(
            "state: absent deletes the whole partition, so it takes no guids, hosts or append",
            "to take a port out, list those that stay with state: present.",
        )
    if params["state"] == "present":
        wanted = Wanted(
            pkey,
            qos=_qos(params),
            guids=_guids(params, manager, pkey),
            append=params["append"],
            membership=params["membership"],
            index0=pkey not in shared if params["index0"] is None else params["index0"],
            ip_over_ib=params["ip_over_ib"],
        )
    return Layout([wanted], take_from, shared=shared, prune=[prune[0], prune[-1]] if prune else [], keep=keep)


def _guids(params: Object, manager: Manager, pkey: int) -> list[int]:
    guids, hosts = parse_guids("guids", params["guids"]), [str(name).strip() for name in items(params["hosts"])]
    # An empty list is more often a failed look-up than intended.
    if not guids and not hosts:
        raise Failure("a partition without ports does not last", "give guids or hosts, or use state: absent.")
    if not hosts:
        return sorted(set(guids))
    wanted = {*guids, *guids_of_hosts(hosts, manager.ports())}
    members = manager.partitions().get(pkey, Partition(pkey)).members
    if not params["append"] and (unseen := members.keys() - manager.ports().keys() - wanted):
        raise Failure(
            f"its member {some_guids(unseen)} is not on the fabric now, and may belong to one of these hosts",
            "wait until it is back, or give guids in place of hosts.",
        )
    return sorted(wanted)


def _qos(params: Object) -> dict[str, float]:
    if params["service_level"] not in (None, *range(16)):
        raise Failure(f"service_level is {params['service_level']}", "choose one from 0 to 15.")
    if params["rate_limit"] not in (None, *RATE_CODES):
        raise Failure(
            f"rate_limit is {params['rate_limit']:g}", f"choose from {', '.join(map(str, sorted(RATE_CODES)))}."
        )
    return {name: params[name] for name in ("mtu_limit", "service_level", "rate_limit") if params[name] is not None}
