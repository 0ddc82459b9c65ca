"""The Stack for a site without Prometheus, and the settings for a site that has one."""

import pytest
import yaml

from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.prometheus import series
from tests.support.cluster import kubectl
from tests.support.promtool import promtool
from tests.support.running import ROOT

NAMESPACE = "gpufleet-monitoring"
LABELS, ANNOTATIONS = f"nodes=[{','.join(series.NODE_LABELS)}]", f"pods=[{','.join(series.POD_ANNOTATIONS)}]"


def test_the_settings_export_what_usage_reads():
    values = yaml.safe_load((ROOT / "examples/monitoring/kube-state-metrics.yml").read_text())
    assert values == {"metricLabelsAllowlist": [LABELS], "metricAnnotationsAllowList": [ANNOTATIONS]}


def test_the_stack_goes_only_to_the_sites_own_host(playbooks, audit, tmp_path):
    with audit.no_writes():
        pinned = playbooks.run("examples/monitoring/install.yml", "-e", "site_cluster_id=another")
        elsewhere = playbooks.run("examples/monitoring/install.yml", "-e", f"site_kubeconfig={tmp_path}/west.yaml")
    assert pinned.code
    assert "site_cluster_id is another" in pinned.text
    assert elsewhere.code
    assert "west.yaml" in elsewhere.text


@pytest.mark.slow
def test_the_stack_gives_prometheus_a_valid_configuration_with_our_rules(playbooks, modules, kube, tmp_path):
    given = (
        '{"prometheus_parameters": {"audit_target": "ops.example.test:9100", "alertmanager": "am.example.test:9093"}}'
    )
    done = playbooks.run("examples/monitoring/install.yml", "-e", given).succeeded()
    assert f"usage_prometheus_url: http://prometheus.{NAMESPACE}.svc:9090" in done.output
    files = kube.get(kinds.CONFIG_MAP, "prometheus", NAMESPACE)["data"]
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert "7 rules found" in promtool("check", "config", tmp_path / "prometheus.yml")
    assert files["rules.yml"] == (ROOT / "examples/monitoring/alerts.yml").read_text().rstrip()
    config = yaml.safe_load(files["prometheus.yml"])
    assert config["global"]["scrape_interval"] == f"{series.SCRAPE_SECONDS}s"
    targets = [job["static_configs"][0]["targets"] for job in config["scrape_configs"]]
    assert targets == [["127.0.0.1:8080"], ["ops.example.test:9100"]]

    [pod] = kube.find(kinds.POD, NAMESPACE)
    assert pod["spec"]["nodeName"] == "cpu-01"
    flags = dict(flag.split("=", 1) for flag in pod["spec"]["containers"][1]["args"])
    assert flags["--metric-allowlist"] == ",".join(series.SERIES)
    assert (flags["--metric-labels-allowlist"], flags["--metric-annotations-allowlist"]) == (LABELS, ANNOTATIONS)
    restricted = "pod-security.kubernetes.io/enforce=restricted"
    assert not kubectl("label", "--dry-run=server", "namespace", NAMESPACE, restricted).stderr

    modules.run("stack_instance", name="prometheus", src="examples/stacks/prometheus")
    assert kube.get(kinds.CONFIG_MAP, "prometheus", NAMESPACE)["data"]["rules.yml"] == "groups: []"
    modules.run("stack_instance", name="prometheus", state="absent")
