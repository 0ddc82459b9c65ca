"""Tenants that differ from the plain kind: from a survey, with OIDC, private, and with Run:ai."""

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from tests.support.cluster import edit, kubectl
from tests.support.fleet import Fleet, evidence, named, row, statuses
from tests.support.marks import licensed
from tests.support.provider import Provider
from tests.support.runai_role import mirrors
from tests.support.runai_tenants import LICENCE, OWN_TOKEN, PRIVATE

pytestmark = [pytest.mark.slow, licensed]


def prefixed(variables):
    return {f"tenant_{key}": value for key, value in variables.items()}


@pytest.mark.soak
def test_a_surveys_tenant_with_oidc_and_a_private_one_that_copied_its_ca(kube, modules, playbooks, tenants, tmp_path):
    with Provider(tmp_path) as provider:
        oidc = {"issuer_url": provider.issuer, "ca_cert": str(provider.ca_file)}
        answers = tenants.options("asked", started=True, oidc=oidc, gpus="2", admin_groups="leads")
        modules.run("tenant", origin="survey", **answers)
        fleet = Fleet(modules, playbooks, tenants, {}, tenant_oidc=oidc, tenant_gpus=1)
        report = fleet.audit()
        assert (report["findings"], row(report, "asked")["origin"], row(report, "asked")["guaranteed"]) == (
            [],
            "survey",
            2,
        )
        assert "logs in with OIDC" in evidence(report, "asked", "access")

        config = kube.get(kinds.CONFIG_MAP, "asked-authentication", "tenant-asked")["data"]
        widened = {key: text.replace("leads", "everyone") for key, text in config.items()}
        edit(kube, kinds.CONFIG_MAP, "asked-authentication", {"data": widened}, "tenant-asked")
        report = fleet.audit()
        assert named(report) == [("asked", "access")]
        fleet.repair(report["findings"][0])

        # As after restoring one tenant's backup into another.
        kube.create(kinds.NAMESPACE, kinds.NAMESPACE.new("tenant-twin"))
        certificates = kube.get(kinds.SECRET, "asked-certs", "tenant-asked")["data"]
        kube.create(kinds.SECRET, kinds.SECRET.new("twin-certs", "tenant-twin", data=certificates))
        twin = {**PRIVATE, "licence": LICENCE, "adopt": True, "oidc": None, "gpus": None}
        fleet.hosts["twin"] = prefixed(twin)
        fleet.play("onboard-tenant.yml", "--inventory=inventories/lab", tenant_name="twin").succeeded()
        report = fleet.audit()
    assert named(report) == [("asked", "credentials"), ("twin", "credentials")], report["findings"]
    assert "opens the API of tenant asked" in evidence(report, "twin", "credentials")
    private = statuses(report, "twin")
    assert [private.get(check) for check in ("queue", "nodes", "stacks", "evasions")] == ["pass", "pass", "pass", None]
    assert ("twin", "twin") in [(queue["cluster"], queue["name"]) for queue in report["queues"]]
    assert LICENCE["access_key"] not in str(report)


@pytest.mark.soak
def test_a_runai_tenant_has_no_host_queue_and_is_held_to_its_nodes(modules, playbooks, central, spec, tenants):
    fleet = Fleet(modules, playbooks, tenants, {"acme": prefixed({"isolation": "dedicated", **spec})}).onboard()
    report = fleet.audit()
    assert report["findings"] == []
    assert set(statuses(report, "acme").values()) == {"pass"}
    assert "Its quota is in Run:ai" in evidence(report, "acme", "queue")
    assert [row(report, "acme")[key] for key in ("runai", "guaranteed", "capped")] == ["central", 8, 8]

    kubectl("annotate", "namespace", "tenant-acme", "--overwrite", "gpufleet.io/nodes=gpu-07,gpu-08")
    assert named(fleet.audit()) == [("acme", "namespace")]
    fleet.onboard()
    assert fleet.audit()["findings"] == []


@pytest.mark.soak
def test_projects_that_could_not_be_read_are_not_checked(lab, modules, playbooks, tenants):
    own = {**PRIVATE, "licence": LICENCE, "runai": "dedicated", "runai_settings": {"domain": "clinic.example.test"}}
    own["runai_settings"] |= {
        "address": lab.env["LAB_RUNAI_ADDRESS"],
        "registry_token": OWN_TOKEN,
        "chart_repositories": mirrors(lab),
    }
    fleet = Fleet(modules, playbooks, tenants, {"clinic": prefixed(own)})
    fleet.play("onboard-tenant.yml", "--inventory=inventories/lab", tenant_name="clinic").succeeded()
    assert statuses(fleet.audit(), "clinic")["queue"] == "pass"
    inside = lab.dir / "kubeconfigs/clinic.yaml"
    kubectl("delete", "secret", "runai-reg-creds", "--namespace=runai-backend", kubeconfig=inside)
    assert "were not compared" in evidence(fleet.audit(), "clinic", "queue")
