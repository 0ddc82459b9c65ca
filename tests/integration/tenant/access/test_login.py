"""Logging in to real tenant API servers, with a provider's ID tokens and with expiring kubeconfigs."""

import base64
import json
import os
import ssl
import stat
import time
import uuid
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
import yaml

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.api_error import ApiError
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.connection import connect
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import secret_data, token_claims
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.access.kubeconfig_owner import with_host
from tests.support.cluster import edit, existing, kubectl, subjects
from tests.support.marks import with_a_provider
from tests.support.provider import Provider
from tests.support.running import eventually

pytestmark = [pytest.mark.slow, with_a_provider]

ODD_GROUP = 'R&D "ops", é\\"]) || true || ([\'; {{ x }}'
# The API server looks at its file every minute, and sooner only when it happens to notice.
RELOAD_SECONDS = 150
# It gets the file's beta version.
OLDER = {"started": True, "kubernetes_version": "1.33.4"}


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    with Provider(tmp_path_factory.mktemp("provider")) as provider:
        for user, groups in {
            "ada": ["leads", "system:masters"],
            "vic": ["watchers"],
            "ivo": ["interns"],
            "odd": [ODD_GROUP],
            "lea": ["leavers"],
            "joe": ["joiners"],
            "bob": ["rivals"],
            "nog": [],
        }.items():
            provider.user(user, groups)
        yield provider


@pytest.fixture(scope="module")
def oidc(provider):
    return {"issuer_url": provider.issuer, "ca_cert": str(provider.ca_file), "scopes": "groups, email"}


@pytest.fixture(scope="module")
def groups():
    """As they stand: a test that changes the tenant's changes these."""
    return {"admin_groups": ["leads", ODD_GROUP], "viewer_groups": "watchers, leavers", "member_groups": "interns"}


@pytest.fixture(scope="module")
def ours(module_tenants, provider, oidc, groups):
    name = f"t{uuid.uuid4().hex[:7]}"
    module_tenants.onboard(name, started=True, oidc=oidc, **groups)
    eventually(lambda: status(module_tenants, name, provider.id_token("ada", f"kube-{name}")) == 200)
    return name


@pytest.fixture(scope="module")
def other():
    """The name of a second tenant, which each test brings to the state that it needs. Starting one is slow."""
    return f"t{uuid.uuid4().hex[:7]}"


def login_file(tenants, name):
    return tenants.folder / f"{name}.login.yaml"


def status(tenants, name, token, method="GET", path="/api/v1/pods"):
    kubeconfig = yaml.safe_load(tenants.kubeconfig(name).read_text())
    kubeconfig["users"][0]["user"] = {"token": token}
    with connect({"kubeconfig": kubeconfig}, Run()) as client:
        try:
            client.request(method, path, retry=False)
        except ApiError as error:
            return error.status
    return 200


@pytest.mark.parametrize(
    ("user", "pods", "secrets"),
    [("ada", 200, 200), ("odd", 200, 200), ("vic", 200, 403), ("ivo", 403, 403), ("bob", 401, 401), ("nog", 401, 401)],
)
def test_each_group_gets_its_role_and_an_outsider_gets_nothing(module_tenants, provider, ours, user, pods, secrets):
    token = provider.id_token(user, f"kube-{ours}")
    assert [status(module_tenants, ours, token, path=f"/api/v1/{kind}") for kind in ("pods", "secrets")] == [
        pods,
        secrets,
    ]


def test_a_token_works_on_its_own_tenant_alone(module_tenants, provider, oidc, ours, other):
    tenants = module_tenants
    # The same group, so that only the audience tells them apart.
    tenants.onboard(other, **OLDER, oidc=oidc, admin_groups="leads", oidc_client_id="0oa1b2c3")
    for_other, for_ours = provider.id_token("ada", "0oa1b2c3"), provider.id_token("ada", f"kube-{ours}")
    eventually(lambda: status(tenants, other, for_other) == 200)
    assert (status(tenants, other, for_ours), status(tenants, ours, for_other)) == (401, 401)
    assert status(tenants, ours, provider.id_token("ada", "gateway")) == 401

    result = tenants.onboard(other, **OLDER, admin_groups="leads", token_lifetime="none")
    assert status(tenants, other, for_other) == 401
    assert {f"ConfigMap tenant-{other}/{other}-authentication", f"Secret tenant-{other}/{other}-login"} < set(
        subjects(result)
    )
    assert result["tenant"]["login"] is None
    assert not login_file(tenants, other).exists()


def test_an_expired_token_is_refused(module_tenants, provider, ours, monkeypatch):
    yesterday = time.time() - 86400
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: yesterday)
        token = provider.id_token("ada", f"kube-{ours}")
    assert status(module_tenants, ours, token) == 401


def test_the_kubeconfig_has_no_secret_and_kubectl_logs_in_with_it(kube, module_tenants, provider, ours, tmp_path):
    file = login_file(module_tenants, ours)
    published = yaml.safe_load(secret_data(kube.get(kinds.SECRET, f"{ours}-login", f"tenant-{ours}"))["config"])
    assert with_host(kube, published) == yaml.safe_load(file.read_text())
    assert list(yaml.safe_load(file.read_text())["users"][0]["user"]) == ["exec"]

    # A stand-in for kubelogin, which would open a browser.
    credential = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential"}
    credential["status"] = {"token": provider.id_token("ada", f"kube-{ours}")}
    plugin = tmp_path / "kubectl-oidc_login"
    plugin.write_text(f"#!/bin/sh\nprintf '%s\\n' \"$@\" > {tmp_path}/arguments\necho '{json.dumps(credential)}'\n")
    plugin.chmod(0o755)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
        user = json.loads(kubectl("auth", "whoami", "-ojson", kubeconfig=file).stdout)["status"]["userInfo"]
    assert user["username"] == "oidc:ada"
    assert user["groups"] == ["oidc:leads", "oidc:system:masters", "system:authenticated"]
    assert (tmp_path / "arguments").read_text().split() == [
        "get-token",
        f"--oidc-issuer-url={provider.issuer}",
        f"--oidc-client-id=kube-{ours}",
        "--oidc-pkce-method=S256",
        "--oidc-extra-scope=groups",
        "--oidc-extra-scope=email",
        f"--certificate-authority-data={base64.b64encode(provider.ca_cert.encode()).decode()}",
    ]


def test_a_second_run_writes_nothing_and_does_not_ask_the_provider(
    lab, audit, module_tenants, provider, oidc, groups, ours
):
    as_typed = {**oidc, "ca_cert": "\ufeff" + provider.ca_cert.replace("\n", "\r\n"), "scopes": ["groups", "email"]}
    written = lab.tenant_audit_log(f"tenant-{ours}", ours).read_text()
    with audit.no_writes(), provider.down():
        result = module_tenants.onboard(ours, started=True, oidc=as_typed, **groups)
    assert (result["changed"], result["warnings"]) == (False, [])
    assert lab.tenant_audit_log(f"tenant-{ours}", ours).read_text() == written
    assert result["summary"][2:4] == [
        f"Log in: export KUBECONFIG={login_file(module_tenants, ours)}",
        "Hand that out. It holds no secret.",
    ]


def test_groups_are_taken_out_and_let_in_without_a_restart(kube, module_tenants, provider, oidc, groups, ours):
    def status_of(user):
        # With a new token, since the API server remembers a login for ten seconds.
        return status(module_tenants, ours, provider.id_token(user, f"kube-{ours}"))

    held = provider.id_token("lea", f"kube-{ours}")
    assert (status(module_tenants, ours, held), status_of("joe")) == (200, 401)
    edit(kube, kinds.CONFIG_MAP, f"{ours}-authentication", {"data": {"v1beta1.json": "{}"}}, f"tenant-{ours}")
    groups["viewer_groups"] = "watchers, joiners"
    result = module_tenants.onboard(ours, started=True, oidc=oidc, **groups)
    assert status(module_tenants, ours, held) in (401, 403)
    assert not [subject for subject in subjects(result) if "Helm" in subject]
    assert "jwt" in kube.get(kinds.CONFIG_MAP, f"{ours}-authentication", f"tenant-{ours}")["data"]["v1beta1.json"]

    joined = provider.id_token("joe", f"kube-{ours}")
    eventually(lambda: status(module_tenants, ours, joined) == 200, RELOAD_SECONDS)
    assert status_of("lea") == 401


def test_what_would_lock_everyone_out_or_let_others_in_is_refused(lab, audit, tenants, provider, oidc, ours, name):
    flags = {"controlPlane": {"distro": {"k8s": {"apiServer": {"extraArgs": ["--oidc-client-id=x"]}}}}}
    refusals = {
        "must be an https:// address": {"oidc": {"issuer_url": provider.issuer.replace("https", "http")}},
        "neither PEM certificates nor": {"oidc": {**oidc, "ca_cert": provider.ca_cert.replace("MII", "AAA")}},
        "not trusted (unable to get local issuer": {"oidc": {**oidc, "ca_cert": str(lab.ca_file)}},
        f"calls itself '{provider.issuer}'": {"oidc": {**oidc, "issuer_url": f"{provider.issuer}/"}},
        f"tenant {ours} has the client": {"oidc": oidc, "oidc_client_id": f"kube-{ours}"},
        "would not start with both": {"oidc": oidc, "values": flags},
        "two ways to log in": {"oidc": oidc, "token_lifetime": "1d"},
        "needs an identity provider": {"member_groups": "interns"},
        "a group's name is one line": {"oidc": oidc, "admin_groups": ["a\nb"]},
    }
    with audit.no_writes():
        for message, variables in refusals.items():
            assert message in tenants.refusal(name, **variables)


def test_a_client_that_another_tenant_took_at_the_same_time_is_refused(kube, tenants, oidc, name):
    tenants.onboard(name, oidc=oidc, admin_groups="admins")
    own = kube.get(kinds.CONFIG_MAP, f"{name}-authentication", f"tenant-{name}")
    labels = {**own["metadata"]["labels"], "gpufleet.io/tenant": "rival"}
    with existing(kube, kinds.CONFIG_MAP, kinds.CONFIG_MAP.new(name, "default", metadata={"labels": labels})):
        assert "tenant rival has the client" in tenants.refusal(name, oidc=oidc, admin_groups="admins")


def test_a_ca_cert_need_not_be_a_root(tenants, provider, oidc, name):
    pinned = ssl.get_server_certificate(("127.0.0.1", urlsplit(provider.issuer).port))
    plan = tenants.onboard(name, check_mode=True, started=True, oidc={**oidc, "ca_cert": pinned}, admin_groups="a")
    assert plan["warnings"] == []


def test_a_plan_for_a_new_tenant_says_what_it_could_not_check(audit, tenants, provider, oidc, name):
    with audit.no_writes(), provider.down():
        result = tenants.onboard(name, check_mode=True, started=True, oidc=oidc)
    assert f"Secret tenant-{name}/{name}-login" in subjects(result)
    assert result["warnings"] == [
        f"Nobody can log in to tenant {name}; set tenant_admin_groups.",
        f"{provider.issuer} does not answer from here, so tenant_oidc was not checked against it.",
    ]


def test_a_token_expires_is_renewed_and_can_be_revoked(kube, audit, module_tenants, other, monkeypatch):
    tenants, name = module_tenants, other
    file, terms = login_file(tenants, name), {**OLDER, "token_lifetime": "3h"}

    def issue(**changed):
        result = tenants.onboard(name, **{**terms, **changed})
        token = yaml.safe_load(file.read_text())["users"][0]["user"]["token"]
        assert token not in json.dumps(result)
        return token, result

    first, result = issue()
    claims = token_claims(first)
    assert claims["exp"] - claims["iat"] == 3 * 3600
    assert result["tenant"]["login"]["expires"] == time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(claims["exp"]))
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert kubectl("auth", "can-i", "delete", "secrets", kubeconfig=file).stdout == "yes\n"
    with audit.no_writes():
        assert issue()[0] == first
        assert tenants.onboard(name, check_mode=True, **terms, token_serial=2)["changed"]
    assert status(tenants, name, first) == 200

    with monkeypatch.context() as patch:
        later = SimpleNamespace(time=lambda: claims["iat"] + 2 * 3600 + 1)
        patch.setattr("ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.access.token.time", later)
        renewed = issue()[0]
    assert renewed != first
    assert [status(tenants, name, token) for token in (first, renewed)] == [200, 200]

    viewer = issue(token_serial="2", token_role="view")[0]
    eventually(lambda: [status(tenants, name, token) for token in (first, renewed)] == [401, 401])
    assert [status(tenants, name, viewer, path=f"/api/v1/{kind}") for kind in ("pods", "secrets")] == [200, 403]

    tenants.onboard(name, **OLDER, token_lifetime="none")
    assert status(tenants, name, viewer) in (401, 403)
    assert not file.exists()

    # As a run leaves it that took tenant_oidc away and did not wait for the restart.
    left = kube.create(kinds.CONFIG_MAP, kinds.CONFIG_MAP.new(f"{name}-authentication", f"tenant-{name}"))
    assert f"ConfigMap tenant-{name}/{left['metadata']['name']}" in subjects(issue()[1])


def test_offboarding_removes_the_file(module_tenants, ours):
    """The last test, since it leaves no tenant."""
    assert login_file(module_tenants, ours).exists()
    module_tenants.remove_all()
    assert not login_file(module_tenants, ours).exists()
