"""How the lab runs what UPSTREAM_DIR holds. A script plays the program here, so no upstream file is needed."""

import socket
import subprocess

import pytest
import yaml

from lab import Lab, tools
from lab.upstream.runtime import UNSHARE
from lab.upstream.systems import real_systems, report

PROGRAM = """#!/bin/sh
echo "$1 on $NODE with $(cat /settings/greeting)"
kubectl auth whoami -o 'jsonpath={.status.userInfo.username}{"\\n"}'
echo "interfaces: $(tail -n +3 /proc/net/dev | cut -d: -f1 | xargs)"
touch /usr/written 2>/dev/null || echo "/usr is read-only"
exec kubectl proxy --address=0.0.0.0 --port=$PORT --accept-hosts=.
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    folder = tmp_path / "upstream"
    for name in ("bin", "charts", "nodewright"):
        (folder / name).mkdir(parents=True)
    (folder / "nodewright/Chart.yaml").write_text("{apiVersion: v2, name: nodewright, version: v9.0.0}")
    tools.install()
    helm = Lab().tools / "bin/helm"
    subprocess.run([helm, "package", folder / "nodewright", "-d", folder / "charts"], check=True, capture_output=True)
    (folder / "bin/nodewright-operator").write_text(PROGRAM)
    (folder / "bin/nodewright-operator").chmod(0o755)
    monkeypatch.setenv("UPSTREAM_DIR", str(folder))
    monkeypatch.delenv("UPSTREAM_SYSTEMS", raising=False)
    return folder


def test_a_system_is_real_only_with_all_its_parts_and_if_it_is_chosen(folder, monkeypatch):
    assert "nodewright: real (nodewright-v9.0.0)" in report()
    assert "kai: stand-in (UPSTREAM_DIR lacks charts/kai-scheduler-VERSION.tgz)" in report()
    monkeypatch.setenv("UPSTREAM_SYSTEMS", "kai")
    assert "nodewright: stand-in (not in UPSTREAM_SYSTEMS)" in report()
    monkeypatch.setenv("UPSTREAM_SYSTEMS", "nodewrite")
    with pytest.raises(ValueError, match="UPSTREAM_SYSTEMS has nodewrite"):
        report()
    monkeypatch.delenv("UPSTREAM_SYSTEMS")
    (folder / "bin/nodewright-operator").unlink()
    assert real_systems() == []


@pytest.mark.slow
def test_a_real_pod_has_its_inputs_and_account_and_no_network_but_the_labs(folder, tmp_path):
    if subprocess.run([*UNSHARE, "true"], capture_output=True, check=False).returncode:
        pytest.skip("this machine allows no user namespaces")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    container = {
        "name": "manager",
        "image": "mirror.test/nodewright/operator:v9",
        "args": ["port-$(PORT)"],
        "env": [
            {"name": "PORT", "value": str(port)},
            {"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}},
        ],
        "volumeMounts": [{"name": "settings", "mountPath": "/settings"}],
        "readinessProbe": {"httpGet": {"path": "/readyz", "port": port}},
    }
    volumes = [{"name": "settings", "configMap": {"name": "settings"}}]
    spec = {"nodeName": "cpu-01", "containers": [container], "volumes": volumes}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "real"}, "spec": spec}
    own = Lab(tmp_path / "lab")

    def kubectl(*arguments, **options):
        command = [own.tools / "bin/kubectl", "--kubeconfig", own.kubeconfig, *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout

    try:
        own.up()
        kubectl("create", "-f", "-", input=yaml.safe_dump(pod))
        kubectl("create", "configmap", "settings", "--from-literal=greeting=hello")
        kubectl("wait", "--for=condition=Ready", "pod/real", "--timeout=90s")
        assert kubectl("logs", "real").splitlines()[:4] == [
            f"port-{port} on cpu-01 with hello",
            "system:serviceaccount:default:default",
            "interfaces: lo",
            "/usr is read-only",
        ]
        assert kubectl("get", "--raw", f"/api/v1/namespaces/default/pods/real:{port}/proxy/readyz") == "ok"
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", port))
        assert "nodewright: real (nodewright-v9.0.0)" in own.systems
    finally:
        own.down()
