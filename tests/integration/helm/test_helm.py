"""The Helm wrapper, with the real Helm 3 and Helm 4."""

import copy
import json
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import merge
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Deadline, Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._helm.chart import Chart
from ansible_collections.gpufleet.tenancy.plugins.module_utils._helm.program import helm_for
from ansible_collections.gpufleet.tenancy.plugins.module_utils._helm.release import find_release
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.connection import connect
from lab import pki
from lab.faults import Fault, before_api_server
from tests.support.cluster import edit, kubectl, scratch_namespace
from tests.support.login_servers import Issuer, Tunnel, plugin_entry, serving, write_plugin
from tests.support.running import ROOT, eventually
from tests.support.stacks import deployment, write_chart

TEMPLATE = """
{apiVersion: v1, kind: ConfigMap, metadata: {name: greeting}, data: {text: {{ .Values.text | quote }} }}
{{- if .Values.hook }}
---
apiVersion: batch/v1
kind: Job
metadata: {name: hook, annotations: {helm.sh/hook: "post-install,post-upgrade"}}
spec:
  backoffLimit: 0
  template:
    metadata: {annotations: {{ toJson .Values.hook }} }
    spec: {restartPolicy: Never, containers: [{name: main, image: example.invalid/hook}]}
{{- end }}
"""


@pytest.fixture(params=["bin/helm", "helm4/bin/helm"], ids=["Helm 3", "Helm 4"])
def binary(request):
    return str(ROOT / ".tools" / request.param)


@pytest.fixture
def spy(binary, tmp_path):
    """A Helm that notes its arguments in tmp_path/arguments."""
    script = tmp_path / "helm"
    script.write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/arguments\nexec {binary} "$@"\n')
    script.chmod(0o700)
    return str(script)


@pytest.fixture
def helm(kube, binary, name):
    with scratch_namespace(kube, name), helm_for(kube, binary) as helm:
        yield helm


@pytest.fixture(scope="module")
def folder(lab, tmp_path_factory):
    folder = tmp_path_factory.mktemp("charts") / "greeter"
    (folder / "templates").mkdir(parents=True)
    (folder / "Chart.yaml").write_text("{apiVersion: v2, name: greeter, version: 1.2.3}")
    (folder / "values.yaml").write_text("text: hello")
    (folder / "templates/all.yaml").write_text(TEMPLATE)
    lab.publish_chart(folder)
    return folder


def greeting(kube, namespace):
    return kube.get(kinds.CONFIG_MAP, "greeting", namespace)["data"]["text"]


def test_charts_come_from_repositories_registries_and_paths(lab, kube, helm, folder, name):
    remote = {"name": "greeter", "version": "1.2.3", "ca_cert": str(lab.ca_file)}
    login = {"username": lab.chart_username, "password": lab.chart_password}
    public = Chart(repo_url=lab.charts_url, **remote)
    charts = {
        "public": public,
        "private": Chart(repo_url=lab.private_charts_url, **remote, **login),
        "registry": Chart(repo_url=lab.oci_url, **remote, **login),
        "folder": Chart(path=str(folder)),
        "archive": Chart(path=str(helm.fetch(public).path)),
    }
    for source, chart in charts.items():
        assert (helm.fetch(chart).version, helm.fetch(chart).defaults) == ("1.2.3", {"text": "hello"})
        helm.install("greeter", name, chart, {"text": source}, Deadline(60))
        assert greeting(kube, name) == source
    for __ in range(2):
        helm.uninstall("greeter", name, Deadline(60))
    assert find_release(kube, "greeter", name) is None


def test_tasks_of_one_run_download_a_chart_once_but_not_past_wrong_credentials(lab, binary, folder, tmp_path):
    login = {"username": lab.chart_username, "password": lab.chart_password}
    chart = Chart("greeter", "1.2.3", lab.private_charts_url, ca_cert=str(lab.ca_file), **login)
    with connect({"kubeconfig": str(lab.kubeconfig)}, Run(shared_folder=tmp_path)) as kube:
        with helm_for(kube, binary) as first:
            first.fetch(chart)
        with helm_for(kube, "no-helm-is-needed") as second:
            assert second.fetch(chart).defaults == {"text": "hello"}
        with helm_for(kube, binary) as third, pytest.raises(Failure, match="cannot fetch chart"):
            third.fetch(replace(chart, password="wrong"))


def test_tasks_of_one_run_share_a_check_only_of_values_that_differ_in_the_name(lab, spy, folder, tmp_path):
    local = shutil.copytree(folder, tmp_path / "chart")
    (local / "values.schema.json").write_text('{"properties": {"text": {"type": "string"}}}')

    def check(name, text):
        with helm_for(kube, spy) as helm:
            helm.check(name, f"tenant-{name}", Chart(path=str(local)), {"text": text})

    with connect({"kubeconfig": str(lab.kubeconfig)}, Run(shared_folder=tmp_path)) as kube:
        for name in ("alpha", "beta"):
            check(name, f"hello {name}")
        started = [line.split()[0] for line in (tmp_path / "arguments").read_text().splitlines()]
        assert started == ["version", "template"]
        for name in ("alpha", "beta"):
            with pytest.raises(Failure, match="does not accept its values"):
                check(name, 1)
        (local / "values.schema.json").write_text('{"properties": {"text": {"type": "number"}}}')
        with pytest.raises(Failure, match="does not accept its values"):
            check("beta", "hello beta")


def test_a_bad_source_is_named(lab, helm, folder, tmp_path):
    chart = {"name": "greeter", "version": "1.2.3"}
    for url in (lab.private_charts_url, lab.oci_url):
        with pytest.raises(Failure, match=r"cannot fetch chart greeter 1\.2\.3"):
            helm.fetch(Chart(repo_url=url, ca_cert=str(lab.ca_file), username="me", password="wrong", **chart))
    with pytest.raises(Failure, match="certificate"):
        helm.fetch(Chart(repo_url=lab.charts_url, **chart))
    with pytest.raises(Failure, match=r"holds no Chart\.yaml"):
        helm.fetch(Chart(path=str(tmp_path)))


def test_secrets_stay_out_of_arguments_and_the_environment_cannot_redirect(
    lab, kube, spy, folder, name, tmp_path, monkeypatch
):
    monkeypatch.setenv("HELM_KUBEAPISERVER", "https://127.0.0.1:1")
    monkeypatch.setenv("HELM_DRIVER", "memory")
    with scratch_namespace(kube, name), helm_for(kube, spy) as helm:
        for url in (lab.private_charts_url, lab.oci_url):
            chart = Chart("greeter", "1.2.3", url, "", lab.chart_username, lab.chart_password, str(lab.ca_file))
            helm.install("greeter", name, chart, {"text": "hunter2"}, Deadline(60))
        assert find_release(kube, "greeter", name).revision == 2
    arguments = (tmp_path / "arguments").read_text()
    assert "upgrade greeter" in arguments
    assert lab.chart_password not in arguments
    assert "hunter2" not in arguments


def test_helm_acts_as_the_clients_user_and_a_refusal_is_not_taken_for_absence(lab, helm, binary, folder, name):
    helm.install("greeter", name, Chart(path=str(folder)), {}, Deadline(60))
    reader = {"kubeconfig": str(lab.kubeconfig), "impersonate_user": "reader"}
    with connect(reader, Run()) as kube, helm_for(kube, binary) as own:
        with pytest.raises(Failure, match='User "reader" cannot list'):
            own.uninstall("greeter", name, Deadline(60))
        kubectl("create", "role", "read", "--verb=get,list", "--resource=secrets", f"--namespace={name}")
        kubectl("create", "rolebinding", "read", "--role=read", "--user=reader", f"--namespace={name}")
        eventually(lambda: kubectl("get", "secrets", "--as=reader", f"--namespace={name}", check=False).stdout)
        with pytest.raises(Failure, match=r'Helm says.*User "reader" cannot create'):
            own.install("greeter", name, Chart(path=str(folder)), {}, Deadline(60))


@pytest.fixture
def proxy(lab, kube, name, tmp_path, monkeypatch):
    """The API server behind a proxy, whose kubeconfig is in `config`."""
    monkeypatch.setenv("KUBECACHEDIR", str(tmp_path))
    with scratch_namespace(kube, name), before_api_server(lab, tmp_path) as proxy:
        proxy.config = json.loads(Path(proxy.options["kubeconfig"]).read_text())
        yield proxy


@pytest.mark.parametrize("login", ["exec", "auth-provider"])
def test_helm_renews_a_token_that_ends_during_a_hook(kube, proxy, binary, folder, name, tmp_path, login):
    seen, ended = set(), set()

    def before(request):
        seen.add(token := request.headers["Authorization"])
        return Fault.UNAUTHORIZED if not token or token in ended else None

    def after(request, status):
        if request.method == "POST" and request.path.endswith("/jobs"):
            earlier, issued = set(seen), len(issuer.issued)
            time.sleep(2)
            eventually(lambda: login == "exec" or len(issuer.issued) > issued + 1)
            ended.update(earlier)

    proxy.before, proxy.after = before, after
    user = proxy.config["users"][0]["user"]
    # Both kinds of token are due after two seconds.
    with serving(Issuer(token_seconds=12)) as issuer:
        if login == "exec":
            certificate, key = (pki.decode(user.pop(f"client-{part}-data")) for part in ("certificate", "key"))
            pair = json.dumps({"clientCertificateData": certificate, "clientKeyData": key})
            user["exec"] = plugin_entry(write_plugin(tmp_path / "plugin"), LIFE="2", ALSO=pair)
        else:
            user |= issuer.user
        with connect({"kubeconfig": proxy.config}, Run()) as own, helm_for(own, binary) as helm:
            helm.install("greeter", name, Chart(path=str(folder)), {"hook": {"a": "b"}}, Deadline(60))
    release = find_release(kube, "greeter", name)
    assert (release.status, release.revision, bool(ended)) == ("deployed", 1, True)


def test_helm_takes_the_kubeconfigs_proxy_and_impersonation(proxy, binary, folder, name):
    seen = set()
    names = ("User", "Uid", "Group", "Extra-Why")
    proxy.before = lambda request: seen.add(tuple(request.headers[f"Impersonate-{name}"] for name in names))
    proxy.config["users"][0]["user"] |= {"as": "ann", "as-uid": "7", "as-groups": ["system:masters"]}
    proxy.config["users"][0]["user"] |= {"as-user-extra": {"why": ["test"]}}
    with serving(Tunnel(proxy.server_address)) as tunnel:
        cluster = {"server": "https://cluster.test", "tls-server-name": "127.0.0.1"}
        proxy.config["clusters"][0]["cluster"] |= {**cluster, "proxy-url": f"socks5://ann:p%40ss@{tunnel.address}"}
        with connect({"kubeconfig": proxy.config}, Run()) as own, helm_for(own, binary) as helm:
            helm.install("greeter", name, Chart(path=str(folder)), {}, Deadline(60))
    assert (seen, tunnel.seen) == ({("ann", "7", "system:masters", "test")}, {("ann:p@ss", "cluster.test")})


@pytest.mark.parametrize("platform", ["linux", "darwin"])
def test_helms_logins_are_in_no_file_on_linux_and_in_none_afterwards(
    lab, proxy, binary, folder, name, tmp_path, monkeypatch, platform
):
    def holders():
        files = [path for path in (tmp_path / "scratch").rglob("*") if not path.is_symlink() and path.is_file()]
        return {path.name for path in files if any(secret.encode() in path.read_bytes() for secret in secrets)}

    secrets = (proxy.config["users"][0]["user"]["client-key-data"], lab.chart_password)
    during = set()
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    monkeypatch.setattr(sys, "platform", platform)
    proxy.before = lambda request: during.update(holders())
    chart = Chart("greeter", "1.2.3", lab.private_charts_url, "", lab.chart_username, secrets[1], str(lab.ca_file))
    with connect(proxy.options, Run()) as own, helm_for(own, binary) as helm:
        helm.install("greeter", name, chart, {}, Deadline(60))
        assert (during, holders()) == (set() if platform == "linux" else {"kubeconfig"}, set())


def test_drift_is_found_without_helm_and_repaired_with_it(kube, helm, folder, name):
    chart, values = Chart(path=str(folder)), {"text": "ours", "unset": None, "big": 1048576}
    helm.install("greeter", name, chart, values, Deadline(60))
    release = find_release(kube, "greeter", name)
    assert (release.values, list(release.drift(kube))) == (values, [])
    edit(kube, kinds.CONFIG_MAP, "greeting", {"data": {"text": "theirs"}}, name)
    [change] = release.drift(kube)
    assert (change.before["data"], change.after["data"]) == ({"text": "theirs"}, {"text": "ours"})
    helm.install("greeter", name, chart, values, Deadline(60))
    assert greeting(kube, name) == "ours"


def test_an_edited_local_chart_has_another_digest(helm, folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    assert helm.fetch(Chart(path=str(copy))).digest == helm.fetch(Chart(path=str(folder))).digest
    (copy / "values.yaml").write_text("text: edited")
    assert helm.fetch(Chart(path=str(copy))).digest != helm.fetch(Chart(path=str(folder))).digest


def test_a_release_is_recovered_from_each_stuck_state(kube, helm, binary, folder, name):
    chart = Chart(path=str(folder))

    def kill_helm_in_its_hook(status):
        slow = '--set-json=hook={"lab.gpufleet.io/start-seconds":"999"}'
        with subprocess.Popen(
            [binary, "upgrade", "--install", "greeter", folder, "--namespace", name, slow]
        ) as process:
            eventually(lambda: getattr(find_release(kube, "greeter", name), "status", None) == status)
            process.send_signal(signal.SIGKILL)

    for status in ("pending-install", "pending-upgrade"):
        kill_helm_in_its_hook(status)
        helm.install("greeter", name, chart, {"text": status}, Deadline(60))
        assert (find_release(kube, "greeter", name).status, greeting(kube, name)) == ("deployed", status)

    with pytest.raises(Failure, match="cannot install greeter"):
        helm.install("greeter", name, chart, {"hook": {"lab.gpufleet.io/fail": "no"}}, Deadline(60))
    assert find_release(kube, "greeter", name).status == "failed"
    helm.install("greeter", name, chart, {}, Deadline(60))
    assert find_release(kube, "greeter", name).status == "deployed"


def test_a_secret_synced_from_a_vcluster_is_never_taken_for_a_revision(kube, helm, folder, name):
    helm.install(name, name, Chart(path=str(folder)), {}, Deadline(60))
    labels = {"owner": "helm", "name": name, "version": "9", "status": "deployed", "vcluster.loft.sh/managed-by": name}
    kube.create(kinds.SECRET, kinds.SECRET.new("synced", name, metadata={"labels": labels}))
    assert find_release(kube, name, name).revision == 1
    with pytest.raises(Failure, match="comes from inside a vCluster"):
        helm.install(name, name, Chart(path=str(folder)), {}, Deadline(60))
    with pytest.raises(Failure, match="comes from inside a vCluster"):
        helm.uninstall(name, name, Deadline(60))


def test_an_edit_that_failed_halfway_can_be_taken_back(kube, helm, name, tmp_path):
    chart = Chart(
        path=str(write_chart(tmp_path, "given", "{{ toYaml .Values.web }}\n" + TEMPLATE.replace("\n{a", "---\n{a")))
    )
    plain = yaml.safe_load(deployment("web"))
    edited = merge(plain, {"metadata": {"labels": {"tried": "yes"}}})
    edited["spec"] = copy.deepcopy(plain["spec"])
    pod = edited["spec"]["template"]["spec"]
    pod |= {"nodeSelector": {"pool": "none"}, "volumes": [{"name": "login", "configMap": {"name": "login"}}]}
    pod["containers"][0] |= {"args": ["--login"], "volumeMounts": [{"name": "login", "mountPath": "/login"}]}
    pod["containers"][0]["readinessProbe"] = {"httpGet": {"port": 80}}
    edited["spec"]["replicas"] = 2

    helm.install(name, name, chart, {"web": plain, "text": "a"}, Deadline(60))
    edit(kube, kinds.DEPLOYMENT, "web", {"metadata": {"labels": {"theirs": "yes"}}}, name)
    before = kube.get(kinds.DEPLOYMENT, "web", name)
    with pytest.raises(Failure):
        helm.install(
            name, name, chart, {"web": edited, "text": "a", "hook": {"lab.gpufleet.io/fail": "no"}}, Deadline(60)
        )
    assert kube.get(kinds.DEPLOYMENT, "web", name)["spec"] != before["spec"]
    helm.install(name, name, chart, {"web": plain, "text": "a"}, Deadline(60))
    after = kube.get(kinds.DEPLOYMENT, "web", name)
    assert (after["spec"], after["metadata"]["labels"]) == (before["spec"], before["metadata"]["labels"])

    edit(kube, kinds.DEPLOYMENT, "web", {"spec": {"replicas": 2}}, name)
    helm.install(name, name, chart, {"web": plain, "text": "b"}, Deadline(60))
    assert kube.get(kinds.DEPLOYMENT, "web", name)["spec"]["replicas"] == 2


def test_an_old_helm_is_refused(kube, tmp_path):
    (tmp_path / "helm").write_text("#!/bin/sh\necho v3.9.4+gdbc6d8e\n")
    (tmp_path / "helm").chmod(0o700)
    with helm_for(kube, str(tmp_path / "helm")) as helm, pytest.raises(Failure, match=r"install 3\.14 or later"):
        helm.run(["env"], "")
