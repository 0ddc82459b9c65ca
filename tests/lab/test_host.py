import json

import pytest

from tests.support.lab import Refused, eventually, pod, run


def test_a_pod_crashes_for_as_long_as_it_is_told_to(host):
    host.create(pod("app", annotations={"lab.gpufleet.io/fail": "no such device"}))
    assert eventually(lambda: host("logs", "app", "--previous")) == "no such device\n"
    assert "no such device" in host.warnings("app")

    host("annotate", "pod", "app", "lab.gpufleet.io/fail-")
    host("wait", "--for=condition=Ready", "pod/app")


def test_a_slow_pod_stays_until_it_is_released(host):
    host.create(pod("app", annotations={"lab.gpufleet.io/stop-seconds": "600"}))
    host("wait", "--for=condition=Ready", "pod/app")
    with pytest.raises(Refused, match=r"timed out|deadline"):
        host("delete", "pod", "app", "--timeout=1s")

    host("annotate", "pod", "app", "lab.gpufleet.io/stop-seconds-")
    assert eventually(lambda: not host.names("pods"))


def test_the_audit_log_has_the_operator_and_nobody_else(lab, host, name):
    host("create", "job", "once", "--image=none")
    host("wait", "--for=condition=Complete", "job/once")
    entries = [json.loads(line) for line in lab.audit_log.read_text().splitlines()]
    assert {entry["user"]["username"] for entry in entries} == {"operator"}
    created = [entry["objectRef"] for entry in entries if entry["verb"] == "create"]
    assert [ref["resource"] for ref in created if ref.get("namespace") == name] == ["jobs"]


@pytest.mark.parametrize("helm", ["bin/helm", "helm4/bin/helm"])
def test_a_published_chart_is_served_three_ways(lab, name, tmp_path, monkeypatch, helm):
    for variable in ("HELM_CACHE_HOME", "HELM_CONFIG_HOME"):
        monkeypatch.setenv(variable, str(tmp_path / "helm"))
    (tmp_path / name).mkdir()
    (tmp_path / name / "Chart.yaml").write_text(f"{{apiVersion: v2, name: {name}, version: 1.2.3}}")
    lab.publish_chart(tmp_path / name)

    def show(*source):
        return run(lab.tools / helm, "show", "chart", *source, "--ca-file", lab.ca_file)

    assert "1.2.3" in show(name, "--repo", lab.charts_url)
    for private in ([name, "--repo", lab.private_charts_url], [f"{lab.oci_url}/{name}"]):
        with pytest.raises(Refused, match=r"401|credential"):
            show(*private)
        assert "1.2.3" in show(*private, "--username", lab.chart_username, "--password", lab.chart_password)
