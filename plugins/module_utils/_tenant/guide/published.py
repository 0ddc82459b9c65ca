"""Internal: keep a tenant's page and its topologies in its own cluster, for those who have only a login."""

from __future__ import annotations

from ..._core.data import dig, to_yaml
from ..._core.names import OURS
from ..._core.run import Subject
from ..._kube.client import Kube
from ..._kube.kinds import CONFIG_MAP
from ..job import Onboarding
from .facts import facts_of
from .page import page_of

NAME, NAMESPACE = "gpufleet-guide", "kube-public"
_SUBJECT = Subject("page", NAME, "the page in its own cluster")


def ensure_published_page(job: Onboarding, inside: Kube | None) -> None:
    """Write the ConfigMap. Without a client, plan it for a cluster that is yet to exist."""
    facts = facts_of(job)
    data = {"page": page_of(facts), **({"topologies": to_yaml(facts.topologies)} if facts.topologies else {})}
    live = inside.get(CONFIG_MAP, NAME, NAMESPACE) if inside else None
    if dig(live, "data") == data:
        return
    before = live and {"page": "(outdated)", "topologies": dig(live, "data.topologies")}
    if job.run.change(_SUBJECT, before, {"page": "(current)", "topologies": data.get("topologies")}) and inside:
        # A conflict is not retried, since the tenant could keep one up.
        if live:
            inside.replace(CONFIG_MAP, {**live, "data": data})
        else:
            inside.create(CONFIG_MAP, CONFIG_MAP.new(NAME, NAMESPACE, metadata={"labels": OURS}, data=data))
