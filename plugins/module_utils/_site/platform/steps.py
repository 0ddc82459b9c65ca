"""Internal: what role vcluster_platform does before and after its Stack.

It reaches the management API through the cluster that runs the Platform, so it needs neither a login nor DNS.
"""

from __future__ import annotations

from functools import partial

from ..._core.data import Object, dig
from ..._core.errors import Failure, listed
from ..._core.names import DOMAIN, OURS, STATE_NAMESPACE
from ..._core.run import Deadline, Run, Subject
from ..._kube.client import Kube
from ..._kube.diagnose import diagnose
from ..._kube.ensure import ensure_applied, ensure_deleted, ensure_namespace
from ..._kube.kinds import DEPLOYMENT, SECRET, Kind
from ..._kube.objects import annotations_of, condition, encoded, is_ours, name_of, namespace_of, secret_data
from ..._kube.rollout import rollout_pending
from ..._kube.wait import Wait
from ..._systems.platform.licence import SECRET_NAME, licence_secret, platform_host, site_licence
from ..._systems.platform.project import API, PROJECT
from ..installer.steps import Installer, await_health, check_is_of_release
from ..installer.variables import RoleVariables, read_role_variables
from .values import CREDENTIALS, READERS, check_settings, helm_values

NAMESPACE = "vcluster-platform"
ACCESS_KEY = Kind(API, "OwnedAccessKey", "ownedaccesskeys", namespaced=False)
KEY_NAME = "gpufleet-tenants"

_USER = Kind(API, "User", "users", namespaced=False)
_SELF = Kind(API, "Self", "selves", namespaced=False)
_API_SERVICE = Kind("apiregistration.k8s.io/v1", "APIService", "apiservices", namespaced=False)
_KEY_UID = f"{DOMAIN}/access-key-uid"


def _prepare(kube: Kube, run: Run, settings: RoleVariables) -> Object:
    settings.check_confirmed()
    run.conceal(settings["admin_password"], settings["licence_key"])
    values = helm_values(settings)
    if settings.is_present:
        check_settings(settings)
        check_is_of_release(settings, kube.find(DEPLOYMENT, fields="metadata.name=loft"))
        _check_certificate(kube, run, settings)
        ensure_namespace(kube, run, NAMESPACE)
        _ensure_credentials(kube, run, settings)
    else:
        _withdraw_licence(kube, run)
    return {"values": values}


def _finish(kube: Kube, run: Run, settings: RoleVariables, stack_changed: bool) -> Object:
    if not settings.is_present:
        ensure_deleted(kube, run, SECRET, kube.get(SECRET, CREDENTIALS, NAMESPACE))
        return {}
    deadline = settings.deadline()
    is_healthy = await_health(
        run,
        "vCluster Platform",
        deadline,
        lambda: problems(kube),
        lambda: diagnose(kube, NAMESPACE, "loft", "app=loft"),
        is_changing=stack_changed,
    )
    host = settings["host"]
    if is_healthy or not problems(kube):
        _ensure_project(kube, run, settings["project"])
        host = host or _vendor_host(kube, run, deadline)
        _ensure_site_licence(kube, run, settings, host, deadline)
    elif not site_licence(kube):
        run.change(
            Subject("Project", settings["project"], f"project {settings['project']} and the tenants' access key"),
            None,
            {"name": KEY_NAME},
        )
    return {"healthy": is_healthy, "host": host, "project": settings["project"]}


def problems(kube: Kube) -> list[str]:
    deployment = kube.get(DEPLOYMENT, "loft", NAMESPACE)
    if pending := rollout_pending(deployment) if deployment else "missing":
        return [f"Deployment loft: {pending}"]
    available = condition(kube.get(_API_SERVICE, "v1.management.loft.sh") or {}, "Available")
    if available.get("status") != "True":
        return [f"its API is not available ({available.get('message', 'not registered')})"]
    return []


def _check_certificate(kube: Kube, run: Run, settings: RoleVariables) -> None:
    name = settings["tls_secret"]
    if settings["host"] and not kube.get(SECRET, name, NAMESPACE):
        if settings["expose"] != "ingress":
            raise Failure("its pod cannot start without a certificate", f"create TLS Secret {NAMESPACE}/{name} first.")
        run.warn(f"Tenants cannot verify {settings['host']} until TLS Secret {NAMESPACE}/{name} exists.")


def _ensure_credentials(kube: Kube, run: Run, settings: RoleVariables) -> None:
    """Store credentials in a Secret, or the chart would put the password's hash and the licence in the Deployment."""
    data = {"password": settings["admin_password"], "licenseKey": settings["licence_key"]}
    stored = secret_data(kube.get(SECRET, CREDENTIALS, NAMESPACE))
    if stored and stored.get("password") != data["password"].encode():
        run.warn("A Platform that has started may keep its old password; change it there too, and check.")
    if stored.get("licenseKey") and stored["licenseKey"] != data["licenseKey"].encode():
        run.warn(f"The Platform reads a new licence key when it starts; restart Deployment {NAMESPACE}/loft.")
    ensure_applied(kube, run, SECRET, SECRET.new(CREDENTIALS, NAMESPACE, metadata={"labels": OURS}, data=encoded(data)))


def _ensure_project(kube: Kube, run: Run, name: str) -> None:
    """Create the project if it is missing. Its members and quotas are left to the Platform's administrators."""
    templates = [{"kind": kind, "name": "*"} for kind in ("VirtualClusterTemplate", "StackTemplate")]
    spec = {"allowedClusters": [{"name": "loft-cluster"}], "allowedTemplates": templates}
    if not kube.get(PROJECT, name) and run.change(PROJECT.subject(name), None, spec):
        kube.create(PROJECT, PROJECT.new(name, metadata={"labels": OURS}, spec=spec))


def _vendor_host(kube: Kube, run: Run, deadline: Deadline) -> str:
    def ask() -> str:
        return str(dig(kube.request("POST", _SELF.path(), {"apiVersion": API, "kind": "Self"}), "status.loftHost", ""))

    if not run.check_mode:
        Wait(run, "the vendor's address", deadline).poll(lambda: None if ask() else "the Platform has none yet")
    host = ask()
    return host and platform_host("the address that the Platform reports", host)


def _ensure_site_licence(kube: Kube, run: Run, settings: RoleVariables, host: str, deadline: Deadline) -> None:
    """Store the shared access key. The Platform shows a key only on creation, so a lost one is replaced."""
    live, stored = kube.get(ACCESS_KEY, KEY_NAME), kube.get(SECRET, SECRET_NAME, STATE_NAMESPACE)
    if dig(live, "spec.disabled"):
        raise Failure(f"someone disabled access key {KEY_NAME}", "enable it, or delete it to have a new one made.")
    key = secret_data(stored).get("accessKey", b"").decode()
    if not (live and key and annotations_of(stored).get(_KEY_UID) == live["metadata"]["uid"]):
        if live or stored:
            run.warn("The shared access key is replaced; give the new one to the clusters that were handed it.")
        if not run.change(ACCESS_KEY.subject(KEY_NAME), live and {"key": "(lost)"}, {"key": "(new)"}):
            return
        live = _replace_key(kube, run, settings, live, deadline)
        key = live["spec"]["key"]
    run.conceal(key)
    licence = {"host": host, "access_key": key, "project": settings["project"], "ca_cert": settings["ca_cert"]}
    if host:
        ensure_namespace(kube, run, STATE_NAMESPACE)
        ensure_applied(kube, run, SECRET, licence_secret(STATE_NAMESPACE, licence, {_KEY_UID: live["metadata"]["uid"]}))


def _replace_key(kube: Kube, run: Run, settings: RoleVariables, old: Object | None, deadline: Deadline) -> Object:
    username = settings["admin_username"]

    def owners() -> list[str]:
        return [name_of(user) for user in kube.find(_USER) if dig(user, "spec.username") == username]

    advice = "Check vcluster_platform_admin_username."
    Wait(run, "its administrator", deadline, lambda: advice).poll(lambda: None if owners() else f"no user {username}")
    if old:
        kube.delete(ACCESS_KEY, old)
    # The scope that vCluster's own CLI gives a key that is shared between clusters.
    spec = {"displayName": "Tenant clusters", "user": owners()[0], "scope": {"roles": [{"role": "vcluster"}]}}
    created = kube.create(ACCESS_KEY, ACCESS_KEY.new(KEY_NAME, metadata={"labels": OURS}, spec=spec))
    if not dig(created, "spec.key"):
        raise Failure(
            f"it created access key {KEY_NAME} without returning it", "make one in its UI for tenant_licence."
        )
    return created


def _withdraw_licence(kube: Kube, run: Run) -> None:
    secrets = [each for each in kube.find(SECRET, fields=f"metadata.name={SECRET_NAME}") if is_ours(each)]
    stored = next((each for each in secrets if namespace_of(each) == STATE_NAMESPACE), None)
    if stored and (others := [str(namespace_of(each)) for each in secrets if each is not stored]):
        run.warn(f"The clusters in {listed(others)} may lose their licensed features.")
    if stored and not problems(kube):
        ensure_deleted(kube, run, ACCESS_KEY, kube.get(ACCESS_KEY, KEY_NAME))
    ensure_deleted(kube, run, SECRET, stored)


INSTALLER = Installer(partial(read_role_variables, "vcluster_platform", READERS), _prepare, _finish, version_prefix="")
