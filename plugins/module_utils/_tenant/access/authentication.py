"""Internal: the file that makes a tenant's API server trust the site's provider, for that tenant's groups alone."""

from __future__ import annotations

import hashlib

from ..._core.effects import REVOKES, Effect
from ..._core.errors import Failure
from ..._core.names import DOMAIN, OURS, SYNCED_LABEL, TENANT_LABEL
from ..._core.run import Change, Run
from ..._kube.client import Kube
from ..._kube.ensure import ensure_applied, ensure_deleted
from ..._kube.kinds import CONFIG_MAP
from ..._kube.objects import labels_of, namespace_of
from ..._systems.vcluster import oidc
from ..checks import ACCESS
from ..input.tenant import Tenant
from ..job import Onboarding
from ..layer import Layer
from .groups import admitted_groups

_AUDIENCE_LABEL = f"{DOMAIN}/audience"


class Authentication(Layer):
    variables = {"oidc_client_id": oidc.word}
    audit = ACCESS

    def ensure(self, job: Onboarding) -> None:
        kube, run, tenant = job.kube, job.run, job.tenant
        provider, name = tenant.cluster.oidc, oidc.config_map_name(tenant.name)
        if not provider:
            return
        groups = admitted_groups(tenant.spec)
        if not groups:
            run.warn(f"Nobody can log in to tenant {tenant.name}; set tenant_admin_groups.")
        audience = hashlib.sha256(f"{provider.issuer_url} {provider.client_id}".encode()).hexdigest()[:32]
        labels = {**OURS, TENANT_LABEL: tenant.name, _AUDIENCE_LABEL: audience}
        files = oidc.config_files(provider, groups)
        known = len(run.changes)
        with run.noting(lambda change: _ended_logins(job, change) if change.before else []):
            ensure_applied(
                kube, run, CONFIG_MAP, CONFIG_MAP.new(name, tenant.namespace, metadata={"labels": labels}, data=files)
            )
        # The rehearsal catches a shared client before any write. Tenants onboarded at once show only after this one.
        _check_own_audience(kube, tenant, audience, provider.client_id)
        if run.check_mode and len(run.changes) > known and not oidc.is_confirmed("tenant_oidc", provider):
            run.warn(f"{provider.issuer_url} does not answer from here, so tenant_oidc was not checked against it.")


def remove_authentication(kube: Kube, run: Run, tenant: Tenant) -> None:
    """Delete the authentication ConfigMap. Call this only once the control plane no longer mounts it."""
    live = kube.get(CONFIG_MAP, oidc.config_map_name(tenant.name), tenant.namespace)
    with run.noting(lambda _change: [Effect(REVOKES, "every login through OIDC")]):
        ensure_deleted(kube, run, CONFIG_MAP, live)


def _ended_logins(job: Onboarding, change: Change) -> list[Effect]:
    if labels_of(change.before).get(_AUDIENCE_LABEL) != labels_of(change.after)[_AUDIENCE_LABEL]:
        return [Effect(REVOKES, "every login through its former OIDC provider or client")]
    lost = admitted_groups(job.stored.spec) - admitted_groups(job.spec) if job.stored else ()
    return [Effect(REVOKES, f"the login of group {group}") for group in sorted(lost)]


def _check_own_audience(kube: Kube, tenant: Tenant, audience: str, client_id: str) -> None:
    # Skip synced ConfigMaps, since a tenant can put any label on those.
    for other in kube.find(CONFIG_MAP, labels=f"{_AUDIENCE_LABEL}={audience},!{SYNCED_LABEL}"):
        if namespace_of(other) != tenant.namespace:
            raise Failure(
                f"tenant {labels_of(other).get(TENANT_LABEL)} has the client {client_id} too, and could replay its "
                "visitors' tokens here",
                "give each tenant its own tenant_oidc_client_id.",
            )
