"""Internal: keep a change of the API's endpoint from cutting off the nodes that joined at an earlier one."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from ...._core.data import Object
from ...._core.errors import Failure
from ...._core.names import host_and_port
from ...._core.run import Run
from ...._systems.machine.web import API_PORT
from .request import PREFIX, Request, host_of, read_endpoint


def check_former_endpoints(
    run: Run, request: Request, records: Iterable[Object], addresses: Collection[str], abandoned: Iterable[str]
) -> list[str]:
    """Return the earlier endpoints that nodes may still call, or refuse if one of them would stop working."""
    given_up = [read_endpoint(each.strip(), f"{PREFIX}abandon_endpoints") for each in abandoned if each.strip()]
    used = {each for record in records for each in _endpoints_in(record["fixed"])}
    former = sorted(used - {request.endpoint, *given_up})
    # A control-plane node goes on serving at its own address, which is always in the certificate.
    served = {host_and_port(address, API_PORT) for address in addresses}
    kept_names = {name.lower() for name in request.extra_names}
    for endpoint in (each for each in former if each not in served):
        if host_of(endpoint) not in kept_names:
            raise Failure(
                f"the endpoint is to be {request.endpoint}, but nodes that have joined go on calling {endpoint} and "
                f"would be cut off. Restore {PREFIX}endpoint",
                f"or keep the old one working, and list {host_of(endpoint)} in controlPlane.proxy.extraSANs of "
                f"{PREFIX}config; or, if no node calls it any more, set {PREFIX}abandon_endpoints={endpoint}.",
            )
        run.warn(f"Nodes that joined at {endpoint} go on calling it. Keep it working until each has joined again.")
    return former


def _endpoints_in(fixed: Object) -> list[str]:
    return list(filter(None, [fixed.get("endpoint"), *fixed.get("former_endpoints", [])]))
