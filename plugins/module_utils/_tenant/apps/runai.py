"""Internal: Run:ai in a tenant's onboarding and offboarding."""

from __future__ import annotations

import os
from dataclasses import replace

from ..._core.data import Object
from ..._core.errors import Failure
from ..._core.input import one_of
from ..._core.names import OURS, STATE_NAMESPACE
from ..._core.run import Run
from ..._core.variables import Variables
from ..._helm.program import Helm, helm_for
from ..._kube.client import Kube
from ..._kube.ensure import ensure_applied, ensure_deleted
from ..._kube.kinds import SECRET
from ..._kube.objects import encoded, secret_data
from ..._site.runai import environments
from ..._site.runai.control_plane import check_control_plane
from ..._site.runai.plane import central_token, require_central
from ..._site.runai.registry import check_own_token, registry_login, token_in
from ..._site.runai.settings import OF_A_RUN, read_runai
from ..._site.runai.target import Target, require_gpu_operator
from ..._site.runai.version import choose_version
from ..._state.claim import Claim, Claims
from ..._state.spec import TenantSpec
from ..._state.tenant_record import read_record
from ..._systems.runai.declared import read_teams
from ..checks import ACCESS, STACKS
from ..fences.queues import QUOTA
from ..input.request import TenantRequest
from ..input.runai_variables import read_stored_settings
from ..input.tenant import Tenant
from ..job import Offboarding, Onboarding
from ..layer import Evidence, Layer
from ..running_cluster import running_cluster

# The settings that a central tenant may set. The central control plane decides the rest.
_CENTRAL_TENANT_SETTINGS = {
    "cluster_domain",
    "ingress_class",
    "ingress_expose",
    "ingress_namespace",
    "min_gpu_nodes",
    "registry_server",
    "registry_username",
    "registry_token",
    "chart_repositories",
    "overrides",
    "adopt",
    "timeout",
}
_INGRESS_SETTINGS = {"ingress_class", "ingress_expose", "ingress_namespace"}
_LOGIN_KEY = ".dockerconfigjson"
_PEM_OR_PATH = ("tls_cert", "tls_key", "ca_cert")


class RunAi(Layer):
    variables = {
        "runai": one_of("dedicated", "central"),
        "runai_teams": read_teams,
        "runai_settings": read_stored_settings,
    }
    audit = STACKS
    audit_by_kind = {
        **dict.fromkeys(("Run:ai access rule", SECRET.name), ACCESS),
        **dict.fromkeys(("Run:ai project", "Run:ai department"), QUOTA),
    }

    def needs_api(self, spec: TenantSpec) -> bool:
        return bool(spec.runai)

    def claim(self, job: Onboarding, wanted: Claim, claims: Claims) -> Claim:
        _check(job.kube, job.run, job.request, job.tenant, claims.get(job.name))
        return replace(wanted, runai=job.spec.runai)

    def ensure_inside(self, job: Onboarding, inside: Kube | None) -> None:
        if job.spec.runai:
            job.stacks |= _ensure(job.kube, inside, job.helm, job.run, job.request, job.tenant)

    def describe(self, job: Onboarding) -> Object:
        return {"runai": job.spec.runai or None}

    def remove(self, job: Offboarding) -> None:
        """Deregister the cluster, which is gone by now. A dedicated control plane has gone with it."""
        if job.claim and job.claim.runai == "central":
            environments.remove_registration(job.kube, job.run, job.name, job.deadline.remaining, has_left=True)
        _keep_login(job.kube, job.run, job.name, "")

    def evidence_inside(self, job: Onboarding) -> Evidence:
        return {QUOTA: "Its quota is in Run:ai, whose projects are as declared."} if job.spec.runai else {}


def _check(host: Kube, run: Run, request: TenantRequest, tenant: Tenant, held: Claim | None) -> None:
    """Refuse every Run:ai setting or change that is known to fail, before the first write."""
    mode = tenant.spec.runai
    if held and held.runai != mode:
        raise Failure(
            f"tenant_runai is fixed at onboarding and would change from {held.runai or 'none'} to {mode or 'none'}",
            "restore it, or offboard the tenant first.",
        )
    if not mode:
        return
    if any(entry["name"] == "runai" or entry["name"].startswith("runai-") for entry in tenant.spec.stacks):
        raise Failure("the names runai and runai-* in tenant_stacks are Run:ai's own", "rename that stack.")
    settings, teams = _settings(host, run, request, tenant), tenant.spec.runai_teams
    if mode == "central":
        _check_central(host, request, tenant, settings)
    of_the_site = [request.settings["runai_site"].get("registry_token"), os.environ.get("RUNAI_REGISTRY_TOKEN")]
    version = _version(host, None, tenant, settings)
    check_own_token(settings, version, [*of_the_site, central_token(host)])
    # Run:ai is asked only about a dropped team, so that a broken one never holds up a pause or a change of nodes.
    must_ask = run.check_mode and held is not None and _drops_a_team(host, tenant)
    if mode == "dedicated":
        check_control_plane(settings, version)
        if must_ask:
            with running_cluster(host, run, request) as inside, helm_for(inside or host, request.helm_binary) as helm:
                environments.check_dedicated_teams(Target(inside, helm, run, settings), tenant.name, teams)
    elif must_ask:
        environments.check_central_teams(host, run, settings, tenant.name, teams)


def _check_central(host: Kube, request: TenantRequest, tenant: Tenant, settings: Variables) -> None:
    for name in sorted(_own_settings(request, tenant).keys() - _CENTRAL_TENANT_SETTINGS):
        raise Failure(f"{settings.prefix}{name} is for tenant_runai: dedicated", "remove it.")
    require_central(host)
    if not tenant.is_private:
        for name in sorted(_own_settings(request, tenant).keys() & _INGRESS_SETTINGS):
            raise Failure(f"{settings.prefix}{name} is for private nodes", "this tenant uses the host's, so remove it.")
        require_gpu_operator(host)


def _ensure(host: Kube, inside: Kube | None, helm: Helm, run: Run, request: TenantRequest, tenant: Tenant) -> Object:
    """Install Run:ai, and return its status in the form of a stack's. Without a client, plan for a new cluster."""
    changes, name, teams = len(run.changes), tenant.name, tenant.spec.runai_teams
    target = Target(inside, helm, run, _settings(host, run, request, tenant))
    version = _version(host, inside, tenant, target.settings)
    # The check on the host could not see which version a dedicated control plane runs.
    check_own_token(target.settings, version, [])
    _keep_login(host, run, name, registry_login(target.settings, version))
    # Auto Nodes may be provisioned only when a pod asks for one, so do not wait for them.
    least = target.settings["min_gpu_nodes"] if tenant.spec.nodes else 0
    if tenant.spec.runai == "dedicated":
        outputs = environments.ensure_dedicated(target, name, teams, least_nodes=least)
    else:
        on_host = not tenant.is_private
        outputs = environments.ensure_tenant(host, target, name, teams, on_host_nodes=on_host, least_nodes=least)
    run.leave_open("the connection to Run:ai")
    phase = "Pending" if run.check_mode and run.changes[changes:] else "Healthy"
    return {"runai": {"phase": phase, "outputs": {key: value for key, value in outputs.items() if value}}}


def _version(host: Kube, inside: Kube | None, tenant: Tenant, settings: Variables) -> str:
    return require_central(host).version if tenant.spec.runai == "central" else choose_version(inside, settings)


def registry_secret(name: str) -> str:
    return f"runai-registry-{name}"


def _keep_login(host: Kube, run: Run, name: str, login: str) -> None:
    """Keep the tenant's own pull Secret on the host, if it has one, so that a survey need not bring the token."""
    if not login:
        ensure_deleted(host, run, SECRET, host.get(SECRET, registry_secret(name), STATE_NAMESPACE))
        return
    body: Object = {"metadata": {"labels": OURS}, "data": encoded({_LOGIN_KEY: login})}
    secret = SECRET.new(registry_secret(name), STATE_NAMESPACE, type="kubernetes.io/dockerconfigjson", **body)
    ensure_applied(host, run, SECRET, secret)


def _kept_token(host: Kube, name: str) -> str:
    login = secret_data(host.get(SECRET, registry_secret(name), STATE_NAMESPACE)).get(_LOGIN_KEY, b"")
    return token_in(SECRET.describe(registry_secret(name), STATE_NAMESPACE), login.decode(errors="replace"))


def _drops_a_team(host: Kube, tenant: Tenant) -> bool:
    stored = read_record(host, tenant.name)
    former = {team["name"] for team in stored.spec.runai_teams} if stored else set()
    return bool(former - {team["name"] for team in tenant.spec.runai_teams})


def _own_settings(request: TenantRequest, tenant: Tenant) -> Object:
    return {**tenant.spec.runai_settings, **request.settings["runai_settings"]}


def _settings(host: Kube, run: Run, request: TenantRequest, tenant: Tenant) -> Variables:
    given = {
        "adopt": request.settings["adopt"],
        **request.settings["runai_site"],
        "registry_token": _kept_token(host, tenant.name),
        **_own_settings(request, tenant),
        "confirm_delete_teams": request.settings["confirm_delete_teams"],
    }
    for name in _PEM_OR_PATH:
        if isinstance(given.get(name), str) and "-----BEGIN" not in given[name]:
            given[name] = request.locate(given[name].strip())
    prefix = "tenant_runai_settings."
    return read_runai(OF_A_RUN, {prefix + name: value for name, value in given.items()}, run, prefix)
