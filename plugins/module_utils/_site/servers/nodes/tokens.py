"""Internal: bootstrap tokens, as `vcluster token create` makes them, and the address that takes them."""

from __future__ import annotations

import re
from datetime import datetime, timedelta, timezone

from ...._core.data import dig
from ...._core.errors import Failure
from ...._core.input import mapping
from ...._core.names import OURS
from ...._core.run import Deadline, Run
from ...._kube.client import Kube
from ...._kube.ensure import ensure_deleted
from ...._kube.kinds import CONFIG_MAP, SECRET
from ...._kube.objects import annotations_of, encoded
from ...._kube.wait import Wait

SYSTEM = "kube-system"
LONGEST_SECONDS = 24 * 3600
_JOIN_ENDPOINT = "vcluster.loft.sh/join-script-endpoint"


def ensure_token(kube: Kube, run: Run, token: str, node_type: str, seconds: int) -> None:
    if not 0 < seconds <= LONGEST_SECONDS:
        raise Failure(f"a token cannot last {seconds} s", f"ask for 1 to {LONGEST_SECONDS}.")
    identifier, password = _parts(run, token)
    name = f"bootstrap-token-{identifier}"
    if kube.get(SECRET, name, SYSTEM):
        return
    expiration = (datetime.now(timezone.utc) + timedelta(seconds=seconds)).strftime("%Y-%m-%dT%H:%M:%SZ")
    if run.change(SECRET.subject(name, SYSTEM), None, {"node_type": node_type, "expiration": expiration}):
        labels = {**OURS, "vcluster.loft.sh/token": "true", "vcluster.loft.sh/token-node-type": node_type}
        data = {
            "token-id": identifier,
            "token-secret": password,
            "expiration": expiration,
            "usage-bootstrap-signing": "true",
            "usage-bootstrap-authentication": "true",
            "auth-extra-groups": "system:bootstrappers:kubeadm:default-node-token",
        }
        body = {"type": "bootstrap.kubernetes.io/token", "data": encoded(data)}
        kube.apply(SECRET, SECRET.new(name, SYSTEM, metadata={"labels": labels}, **body))


def revoke_token(kube: Kube, run: Run, token: str) -> None:
    ensure_deleted(kube, run, SECRET, kube.get(SECRET, f"bootstrap-token-{_parts(run, token)[0]}", SYSTEM))


def join_url(kube: Kube, run: Run, deadline: Deadline) -> str:
    """Return the cluster's join URL. Wait for it, since a new cluster answers a moment before it has written it."""
    advice = "Only vCluster Standalone and vClusters with private nodes take nodes; check the kubeconfig."
    wait = Wait(run, "the cluster's join address", deadline, lambda: advice)
    missing = f"there is no ConfigMap {SYSTEM}/kubeadm-config"
    [config] = wait.watch(kube, CONFIG_MAP, SYSTEM, lambda found: None if found else missing, name="kubeadm-config")
    settings = mapping(f"ConfigMap {SYSTEM}/kubeadm-config", dig(config, "data.ClusterConfiguration") or {})
    endpoint = settings.get("controlPlaneEndpoint", "")
    url = annotations_of(config).get(_JOIN_ENDPOINT) or f"https://{endpoint}"
    if not re.fullmatch(r"https://[^\s?#@]+", url):
        raise Failure(f"the cluster's join address {url!r} is not an https:// URL", "set controlPlane.endpoint.")
    return url.rstrip("/")


def _parts(run: Run, token: str) -> tuple[str, str]:
    found = re.fullmatch(r"([a-z0-9]{6})\.([a-z0-9]{16})", token)
    if not found:
        raise Failure("the token must be 6 and 16 lower-case letters or digits, with a dot between them.")
    run.conceal(found[2])
    return found[1], found[2]
