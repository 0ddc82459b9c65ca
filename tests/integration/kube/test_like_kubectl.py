"""The real kubectl and our client read the same files, and a server says what it saw of each."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kubeconfig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.connection import connect
from lab import pki
from tests.support.login_servers import Issuer, Tunnel, Witness, plugin_entry, serving, write_plugin
from tests.support.running import ROOT

AUTHORITY = pki.Authority.create("witness")
ANN, BOB = AUTHORITY.client("ann"), AUTHORITY.client("bob")
TOKEN = {"token": "own"}
BY_TOKEN = {"authorization": "Bearer own"}
NO_AUTHORITY = {"certificate-authority-data": None}
PLUGIN = plugin_entry("./plugin")


@pytest.fixture(scope="module")
def witness():
    with serving(Witness(AUTHORITY)) as server:
        yield server


@pytest.fixture(autouse=True)
def shell(tmp_path, monkeypatch):
    """A shell that knows no cluster. The files that a kubeconfig may name are in the folder `own`."""
    for name in [name for name in os.environ if name.upper().startswith(("K8S_", "KUBE")) or "PROXY" in name.upper()]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    for name, value in {"HOME": str(tmp_path), "PWD": str(tmp_path), "KUBECONFIG": "own/config"}.items():
        monkeypatch.setenv(name, value)
    own = tmp_path / "own"
    own.mkdir()
    ANN.save(own / "ann")
    (own / "ca.crt").write_text(AUTHORITY.cert)
    (own / "token").write_text("from-file\n")
    write_plugin(own / "plugin")


@pytest.fixture
def write(witness):
    """Writes a kubeconfig of one context, whose server's path is the file's name."""

    def write(path="own/config", user=TOKEN, cluster=None, name="one", **changes):
        server = {
            "server": f"{witness.url}/{Path(path).name}",
            "certificate-authority-data": pki.encode(AUTHORITY.cert),
        }
        Path(path).parent.mkdir(exist_ok=True)
        Path(path).write_text(yaml.safe_dump(pki.kubeconfig(name, server | (cluster or {}), user) | changes))

    return write


def run_kubectl():
    command = [ROOT / ".tools/bin/kubectl", "get", "--raw", "/who"]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)


def kubectls():
    done = run_kubectl()
    assert done.returncode == 0, done.stderr
    return identity(json.loads(done.stdout))


def ours(**options):
    with connect(options, Run()) as kube:
        return identity(kube.request("GET", "/who", retry=False))


def identity(seen):
    return {key: value for key, value in seen.items() if key != "path"}


def plugin_calls():
    return [json.loads(line) for line in Path("own/plugin.calls").read_text().splitlines()]


@pytest.mark.parametrize(
    ("paths", "chosen"),
    [
        ("staging:production", "staging"),
        ("production:staging", "production"),
        ("empty:missing::/dev/null:staging", "staging"),
        ("staging:blank", "staging"),
        ("blank:staging", "staging"),
        ("twin:staging", "twin"),
        ("pointer:staging:production", "production"),
        ("~/staging:production", "production"),
    ],
)
def test_a_list_is_merged(write, monkeypatch, paths, chosen):
    for name in ("staging", "production"):
        write(name, {"token": name, **({"as": "someone"} if paths.startswith("twin") else {})}, name=name)
    write("blank", {"token": "blank"}, **{"current-context": ""})
    write("twin", {"token": "twin"}, name="staging")
    Path("empty").touch()
    Path("pointer").write_text("current-context: production")
    monkeypatch.setenv("KUBECONFIG", paths)
    assert ours() == kubectls() == {"authorization": f"Bearer {chosen}"}
    with connect({}, Run()) as kube:
        assert kube.configuration.host.endswith(f"/{chosen}")


def test_each_entrys_paths_start_at_its_own_file(write, monkeypatch):
    write(user={"tokenFile": "token"}, cluster={**NO_AUTHORITY, "certificate-authority": "ca.crt"})
    write("other/config", clusters=None, users=None)
    monkeypatch.setenv("KUBECONFIG", "other/config:own/config")
    assert ours() == kubectls() == {"authorization": "Bearer from-file"}


@pytest.mark.parametrize(
    ("user", "seen"),
    [
        (ANN.as_user(), {"name": "ann"}),
        ({"client-certificate": "ann.crt", "client-key": "../own/ann.key", **TOKEN}, {"name": "ann", **BY_TOKEN}),
        ({"tokenFile": "token", **TOKEN}, {"authorization": "Bearer from-file"}),
        ({"tokenFile": "missing", **TOKEN}, BY_TOKEN),
        ({"username": "jörg", "password": "a:b"}, {"authorization": f"Basic {pki.encode('jörg:a:b')}"}),
        ({"unknown": [1], "tokenFile": "", "as": None, **TOKEN}, BY_TOKEN),
        ({"as": "jörg", **TOKEN}, {"impersonate-user": "jörg", **BY_TOKEN}),
        (
            {"as": "a", "as-uid": "7", "as-groups": ["b", "c,d"], "as-user-extra": {"x.io/y": ["1", "2"]}, **TOKEN},
            {"impersonate-user": "a", "impersonate-uid": "7", "impersonate-group": "b|c,d", **BY_TOKEN}
            | {"impersonate-extra-x.io%2fy": "1|2"},
        ),
        ({"exec": plugin_entry("./plugin", STATUS=json.dumps(TOKEN))}, BY_TOKEN),
        ({"exec": plugin_entry("./plugin", "v1beta1", STATUS=json.dumps(TOKEN)) | {"interactiveMode": ""}}, BY_TOKEN),
        (
            {
                "exec": plugin_entry(
                    "./plugin",
                    STATUS=json.dumps({"clientCertificateData": BOB.cert, "clientKeyData": BOB.key, **TOKEN}),
                )
            },
            {"name": "bob", **BY_TOKEN},
        ),
        ({"exec": PLUGIN, **TOKEN}, BY_TOKEN),
        ({"exec": PLUGIN, **ANN.as_user()}, {"name": "ann"}),
    ],
)
def test_a_user_is_the_same(write, user, seen):
    write(user=user)
    assert ours() == kubectls() == seen


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"current-context": "other"}, "no context 'other'"),
        ({"clusters": []}, "no cluster 'one'"),
        ({"users": []}, "no user 'one'"),
        ({"users": [{"name": "one", "user": TOKEN}] * 2}, "defines user one twice"),
        ({"kind": "Secret"}, "not a Config"),
        ({"cluster": {"insecure-skip-tls-verify": "false"}}, "insecure-skip-tls-verify must be true or false"),
        ({"cluster": {"insecure-skip-tls-verify": True}}, "both insecure-skip-tls-verify and certificate-authority"),
        ({"cluster": {"certificate-authority": "ca.crt"}}, "both certificate-authority and"),
        ({"cluster": {"certificate-authority-data": "!"}}, "not base64"),
        ({"cluster": {"certificate-authority-data": pki.encode("text")}}, "not PEM"),
        ({"cluster": NO_AUTHORITY}, "CERTIFICATE_VERIFY_FAILED"),
        ({"cluster": {"tls-server-name": "other.test"}}, "CERTIFICATE_VERIFY_FAILED"),
        ({"cluster": {"proxy-url": "ftp://me:hunter2@127.0.0.1:1"}}, "not an http, https or socks5 URL"),
        ({"user": {"as-groups": ["a"], **TOKEN}}, "as-groups without as"),
        ({"user": {"as": "a", "as-groups": "b", **TOKEN}}, "as-groups must be a list"),
        ({"user": {"username": "a", "password": "hunter2", **TOKEN}}, "both token and username"),
        ({"user": {"token": "hunter2\nmore"}}, "line ends"),
        ({"user": {"tokenFile": "missing"}}, "cannot read the tokenFile"),
        ({"user": {"client-certificate": "ann.crt"}}, "no client-key"),
        ({"user": {"client-certificate": "ann.crt", "client-key-data": pki.encode(BOB.key)}}, "not a matching pair"),
        ({"user": {"auth-provider": {"name": "gcp"}}}, "auth-provider gcp"),
        ({"user": {"exec": plugin_entry("./plugin", ERROR="session over")}}, "status 1.*session over"),
        ({"user": {"exec": plugin_entry("./plugin", STATUS='{"Token": "hunter2"}')}}, "did not print an ExecCred"),
        ({"user": {"exec": plugin_entry("plugin") | {"installHint": "Ask Ann."}}}, "cannot find.*Ask Ann"),
        ({"user": {"exec": plugin_entry("./plugin", "v1alpha1")}}, "no apiVersion that kubectl knows"),
        ({"user": {"exec": PLUGIN | {"interactiveMode": "Always"}}}, "cannot have a terminal"),
    ],
)
def test_what_kubectl_refuses_is_refused(write, changes, cause):
    write(**changes)
    assert run_kubectl().returncode
    with pytest.raises(Failure, match=cause) as refusal:
        ours()
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    "cluster", [{"tls-server-name": "cluster.test"}, {"insecure-skip-tls-verify": True, **NO_AUTHORITY}]
)
def test_a_server_is_trusted_alike(write, cluster):
    write(cluster=cluster)
    assert ours() == kubectls() == BY_TOKEN


@pytest.mark.parametrize("scheme", ["http://", ""])
def test_plain_http_gets_no_login(write, scheme):
    with serving(Witness()) as plain:
        write(
            user={"as": "viewer", **TOKEN}, cluster={"server": f"{scheme}127.0.0.1:{plain.server_port}", **NO_AUTHORITY}
        )
        assert ours() == kubectls() == {"impersonate-user": "viewer"}


def test_a_login_in_the_options_keeps_the_files_impersonation(write):
    write(user={"as": "viewer", **ANN.as_user()})
    assert ours(api_key="own") == {"impersonate-user": "viewer", **BY_TOKEN}


def test_in_a_pod_the_home_file_comes_before_the_pods_own_account(write, witness, monkeypatch):
    monkeypatch.setattr(kubeconfig, "_SERVICE_ACCOUNT", Path("own").absolute())
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(witness.server_port))
    with pytest.raises(Failure, match="there is no kubeconfig at own/config"):
        ours()
    monkeypatch.delenv("KUBECONFIG")
    assert ours() == {"authorization": "Bearer from-file"}
    write(".kube/config")
    assert ours() == kubectls() == BY_TOKEN


@pytest.mark.parametrize(
    ("scheme", "is_in_file"), [("http", True), ("socks5", True), ("http", False), ("socks5", False)]
)
def test_a_proxy_gets_its_login_and_resolves_the_name(write, witness, monkeypatch, scheme, is_in_file):
    with serving(Tunnel(witness.server_address)) as tunnel:
        url = f"{scheme}://ann:p%40ss@{tunnel.address}"
        write(cluster={"server": "https://cluster.test", "proxy-url": url if is_in_file else None})
        monkeypatch.setenv(*(("NO_PROXY", "*") if is_in_file else ("HTTPS_PROXY", url)))
        assert ours() == kubectls() == BY_TOKEN
        assert tunnel.seen == {("ann:p@ss", "cluster.test")}


@pytest.mark.parametrize("is_told", [True, False])
def test_a_plugin_is_started_alike(write, is_told):
    plugin = plugin_entry("./plugin", OWN="set") | {"args": ["a b", ""], "provideClusterInfo": is_told}
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "x"}}
    write(user={"exec": plugin}, cluster={"tls-server-name": "cluster.test", "extensions": [extension]})
    assert (ours(), kubectls()) == ({"authorization": "Bearer plugin-1"}, {"authorization": "Bearer plugin-2"})
    our_call, their_call = plugin_calls()
    assert our_call == their_call


@pytest.mark.parametrize(("life", "calls"), [("60", 1), ("-1", 3)])
def test_a_plugins_token_is_kept_until_it_expires(write, life, calls):
    write(user={"exec": plugin_entry("./plugin", LIFE=life)})
    with connect({}, Run()) as kube:
        seen = [kube.request("GET", "/who") for __ in range(3)]
    assert (seen[-1]["authorization"], len(plugin_calls())) == (f"Bearer plugin-{calls}", calls)


@pytest.mark.parametrize(("user", "renewed"), [({"exec": PLUGIN}, "plugin-2"), ({"tokenFile": "token"}, "rotated")])
def test_a_token_that_ends_early_is_renewed(write, witness, monkeypatch, user, renewed):
    write(user=user)
    with connect({}, Run()) as kube:
        monkeypatch.setattr(witness, "revoked", {kube.request("GET", "/who")["authorization"].removeprefix("Bearer ")})
        Path("own/token").write_text("rotated")
        assert kube.request("GET", "/who")["authorization"] == f"Bearer {renewed}"


def test_an_oidc_token_is_renewed_once_and_saved_for_kubectl(write):
    with serving(Issuer(token_seconds=600)) as issuer:
        write(user=issuer.user)
        with ThreadPoolExecutor(4) as pool:
            seen = [*pool.map(lambda __: ours(), range(4)), kubectls()]
        [token] = issuer.issued
        assert seen == [{"authorization": f"Bearer {token}"}] * 5


def test_an_oidc_token_need_not_be_saved_and_a_spent_grant_is_named(write):
    with serving(Issuer(token_seconds=600)) as issuer:
        write(user=issuer.user)
        assert ours(persist_config=False) == {"authorization": f"Bearer {issuer.issued[0]}"}
        assert run_kubectl().returncode
        with pytest.raises(Failure, match=r"did not renew .*invalid_grant"):
            ours()
