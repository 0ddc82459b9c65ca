import json
import subprocess

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._stack.go.jsonpath import JsonPath

ITEM = {
    "apiVersion": "example.com/v1",
    "kind": "Thing",
    "metadata": {"name": "thing", "annotations": {"example.com/owner-name": "ada", "empty": ""}},
    "data": {"tls.crt": "dotted", "tls": {"crt": "nested"}, "1": "one"},
    "spec": {
        "ports": [
            {"name": "http", "port": 80, "open": True, "note": "a) b.c"},
            {"name": "https", "port": 443, "open": False, "tls": {"mode": "strict"}},
        ],
        "numbers": [1048576, 0.5, 1234567.5, 1e-7, 1.5e21, 0, -3, 123456.5],
        "wanted": {"only": "https"},
    },
}


@pytest.fixture
def kubectl(tools_dir, tmp_path):
    def kubectl(path):
        command = [tools_dir / "bin/kubectl", "label", "--local", "--filename=-", "a=b", f"--output=jsonpath={path}"]
        environment = {"KUBECONFIG": str(tmp_path / "none"), "HOME": str(tmp_path)}
        done = subprocess.run(
            command, input=json.dumps(ITEM), env=environment, capture_output=True, text=True, check=False
        )
        return None if done.returncode else done.stdout

    return kubectl


@pytest.mark.parametrize(
    "path",
    [
        "{.metadata.name}",
        "{$.metadata.name}",
        "{ .metadata.name }",
        r"{.metadata.annotations.example\.com/owner-name}",
        r"{.metadata.annotations['example\.com/owner-name']}",
        r"{.data.tls\.crt}",
        "{.data['tls.crt']}",
        "{['data']['1']}",
        "{.metadata.annotations.empty}",
        "{.spec.ports[0].port}",
        "{.spec.ports[-1].name}",
        "{.spec.ports[1:].open}",
        "{.spec.ports[0:2:2].name}",
        "{.spec.ports[*].tls.mode}",
        "{.spec.ports[0,1].note}",
        "{.spec.wanted.*}",
        "{..mode}",
        '{.spec.ports[?(@.name=="https")].port}',
        "{.spec.ports[?(@.name == 'http')].open}",
        '{.spec.ports[?(@.name!="http")].port}',
        '{.spec.ports[?(@.note=="a) b.c")].port}',
        "{.spec.ports[?(@.port>80)].name}",
        "{.spec.ports[?(@.port<=80)].name}",
        "{.spec.ports[?(@.open==true)].name}",
        '{.spec.ports[?(@.tls.mode=="strict")].name}',
        "{.spec.ports[?(@.tls)].name}",
        *(f"{{.spec.numbers[{n}]}}" for n in range(8)),
    ],
)
def test_it_prints_what_kubectl_prints(kubectl, path):
    expected = kubectl(path)
    assert expected is not None
    assert JsonPath(path).scalar(ITEM) == expected


@pytest.mark.parametrize(
    "path",
    [
        "{.status.loadBalancer.ingress[0].ip}",
        "{.spec.ports[2].name}",
        '{.spec.ports[?(@.name=="ssh")].port}',
        '{.spec.ports[?(@.port=="80")].name}',
        "{.metadata.annotations['example.com/owner-name']}",
    ],
)
def test_it_finds_nothing_where_kubectl_finds_nothing(kubectl, path):
    assert not kubectl(path)
    assert JsonPath(path).scalar(ITEM) is None


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("{.spec.ports[*].name}", "selects 2 values"),
        ("{.spec}", "selects a list or mapping"),
        ("{.a}:{.b}", "not one expression"),
        ("{range .items[*]}", "not one expression"),
        ('{.data["a"]}', "single quotes"),
        ("{.a[?(@.b=1)]}", "= is not one of"),
    ],
)
def test_anything_but_one_scalar_is_refused(path, expected):
    with pytest.raises(Failure, match=expected):
        JsonPath(path).scalar(ITEM)
