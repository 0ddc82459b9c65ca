"""Internal: the options of vcluster_tenant's platform engine, with every check that needs no Platform."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..._core.data import Object
from ..._core.errors import Failure
from ..._core.names import check_dns_label, check_dns_name
from ..vcluster.request import VCluster, vcluster_request

INSTANCE_OPTIONS: Object = {
    "project": {"type": "str"},
    "host_cluster": {"type": "str"},
    "owner": {
        "type": "dict",
        "options": {"user": {"type": "str"}, "team": {"type": "str"}},
        "mutually_exclusive": [["user", "team"]],
        "required_one_of": [["user", "team"]],
    },
    "template_ref": {
        "type": "dict",
        "options": {"name": {"type": "str", "required": True}, "version": {"type": "str"}},
    },
    "parameters": {"type": "dict"},
    "kubeconfig_ttl": {"type": "int"},
}
_TEMPLATE_DECIDES = "chart chart_version kubernetes_version expose control_plane_selector quota image_registry values"


@dataclass(frozen=True)
class InstanceRequest:
    cluster: VCluster
    project: str
    host_cluster: str
    owner: Object
    template_ref: Object
    parameters: Object = field(repr=False)
    kubeconfig_ttl: int | None


def refuse_instance_options(params: Mapping[str, Any]) -> None:
    if given := [name for name in INSTANCE_OPTIONS if params[name]]:
        raise Failure(f"{given[0]} is for engine: platform", "set that, or remove it.")


def instance_request(params: Mapping[str, Any]) -> InstanceRequest:
    if not params["project"]:
        raise Failure("engine: platform needs to know the project", "set project.")
    if params["service_account"]:
        raise Failure(
            "the Platform issues kubeconfigs with the rights of api_key's user, whatever service_account says",
            "remove it, or use engine: helm.",
        )
    if params["template_ref"]:
        check_dns_name("template_ref.name", params["template_ref"]["name"])
        given = [name for name in _TEMPLATE_DECIDES.split() if params[name]]
        given += [
            name for name, usual in (("isolation", "shared"), ("pod_security", "baseline")) if params[name] != usual
        ]
        if given:
            raise Failure(f"the template decides {given[0]}", "remove that option, or remove template_ref.")
    elif params["parameters"]:
        raise Failure("parameters are for a template", "set template_ref, or use values.")
    for key in ("path", "username", "password", "ca_cert"):
        if (params["chart"] or {}).get(key):
            raise Failure(
                f"the Platform fetches the chart itself, without chart.{key}", "remove it, or use engine: helm."
            )
    # The Platform's proxy is the way in, unless another is asked for.
    cluster = vcluster_request({**params, "expose": params["expose"] or {"type": "cluster_ip"}})
    if cluster.expose.type == "route":
        raise Failure("the Platform creates no OpenShift Route", "choose another expose.type, or use engine: helm.")
    if params["kubeconfig_ttl"] is not None and not 0 < params["kubeconfig_ttl"] < 2**31:
        raise Failure(f"kubeconfig_ttl is {params['kubeconfig_ttl']}", "write a number of seconds above 0.")
    return InstanceRequest(
        cluster=cluster,
        project=check_dns_label("project", params["project"]),
        host_cluster=check_dns_name("host_cluster", params["host_cluster"] or "loft-cluster"),
        owner=params["owner"] or {},
        template_ref=params["template_ref"] or {},
        parameters=params["parameters"] or {},
        kubeconfig_ttl=params["kubeconfig_ttl"],
    )
