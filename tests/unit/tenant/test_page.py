"""A tenant's page says what is true of that tenant."""

from dataclasses import replace

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.spec import TenantSpec
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.apps.node_pool_choice import Offer
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.apps.room import Room
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.guide.facts import Facts
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.guide.page import page_of
from tests.support.guide import manifests

INGRESS = {"class": "edge", "controller_namespace": "edge", "domains": ["*.nlp.example.com"]}
DATASET = {"name": "imagenet", "namespace": "data", "nfs": {"server": "nfs.example.com", "path": "/a"}}
JOB, GANG, SERVICE = "Job/hello", "Job/hello-gang", "Deployment/hello-service"
OWN = {"nodes": ["gpu-07"], "room": (8, 8)}


def page(room=(4, 8), login="token", has_defaults=True, has_gangs=True, topologies=None, **spec):
    abilities = (login, has_defaults, has_gangs, topologies or {})
    return page_of(Facts("nlp", TenantSpec(**spec), Room(*room), *abilities, "nvidia/cuda", "python"))


def pod_of(text, name=JOB):
    return manifests(text)[name]["spec"]["template"]


@pytest.mark.parametrize(
    ("given", "said", "unsaid"),
    [
        ({}, "4 guaranteed. You may borrow idle ones, up to 8 in all", "## Storage"),
        ({"room": (0, None)}, "none guaranteed. You may borrow any that are idle", "up to"),
        ({"room": (4, 4)}, "4 guaranteed, and no more", "borrow"),
        ({"room": (4, 8, 8)}, "is never preempted.\n- One beyond it", "none guaranteed"),
        ({"room": (4, 4, 4)}, "inside your guarantee is never preempted", "One beyond it"),
        ({"room": (0, 8, 8)}, "## Run a service", "never preempted"),
        ({"has_gangs": False}, "## Run a service", "never preempted"),
        (
            {"isolation": "dedicated", "gpu_limit": 6, **OWN, "room": (6, 6, 6)},
            "your own nodes, up to 6.",
            "without a GPU may request",
        ),
        ({"isolation": "dedicated", **OWN, "room": (4, 8)}, "those of your own nodes. ", "borrow"),
        ({"isolation": "private", "room": (None, None)}, "those of your own nodes. ", "SyncError"),
        ({"isolation": "private", "ingress": INGRESS, "quota": {"pods": 9}}, "batch-min-member", "example.com"),
        ({"quota": {"pods": 9, "secrets": None}}, "`pods`: at most 9", "secrets"),
        ({"token_lifetime": "12h"}, "`nlp.login.yaml`. Keep it secret. Its token lasts 12h", "kubelogin"),
        ({"rdma": True}, "usually `rdma/ib`", "## Storage"),
        ({"rdma": False}, "## Run a job", "rdma"),
        ({"login": "oidc"}, "kubelogin", "Keep it secret"),
        ({"login": "certificate"}, '"$PWD/nlp.yaml"', "login.yaml"),
        ({"has_gangs": False, "topologies": {"hall": ["rack"]}}, "cannot start pods together", "hello-gang"),
        ({"room": (1, 1)}, "no room for 2 GPUs", "hello-gang"),
        ({"quota": {"requests.nvidia.com/gpu": 1}}, "no room for 2 GPUs", "hello-gang"),
        ({"room": (0, 0)}, "no room for a GPU", "nvidia"),
        ({}, "You have no domain", "kind: Ingress"),
        ({}, "LoadBalancer: none. A chart that has one fails with `exceeded quota`", "kind: Ingress"),
        ({"quota": {"services.loadbalancers": 2}}, "`services.loadbalancers`: at most 2", "LoadBalancer: none"),
        ({"ingress": INGRESS, "load_balancers": 2}, "host: hello.nlp.example.com", "LoadBalancer: none"),
        ({"topologies": {"hall": ["row", "rack"]}}, "`hall`, widest level first: `row`, `rack`", "## Storage"),
        ({"storage": {"fast": "2Ti"}}, "StorageClass `fast`: 2Ti", "Dataset"),
        ({"storage": {}}, "no StorageClass", "Dataset"),
        ({"datasets": [DATASET]}, "`imagenet`: a claim in namespace data", "nfs.example.com"),
    ],
)
def test_the_page_follows_the_tenant(given, said, unsaid):
    assert said in page(**given)
    assert unsaid not in page(**given)


def test_a_usual_tenant_gets_a_job_a_gang_and_a_service_with_nothing_of_kais():
    assert list(manifests(page())) == [JOB, GANG, SERVICE, "Service/hello-service"]
    assert "kai" not in page()


def test_a_cap_below_one_gpu_gets_a_fraction():
    pod = pod_of(page(room=(0.5, 0.5), gpus=0.5, gpu_limit=0.5))
    assert (pod["metadata"]["annotations"], dig(pod["spec"]["containers"][0], "resources")) == (
        {"gpu-fraction": "0.5"},
        None,
    )


@pytest.mark.parametrize("name", [JOB, GANG, SERVICE])
def test_an_older_kubernetes_names_the_scheduler_and_the_queue(name):
    pod = pod_of(page(has_defaults=False), name)
    assert (pod["spec"]["schedulerName"], pod["metadata"]["labels"]["kai.scheduler/queue"]) == ("kai-scheduler", "nlp")


def test_a_runai_tenant_works_in_its_project_with_its_own_scheduler():
    teams = [{"name": "training", "gpus": 6}]
    text = page(isolation="dedicated", runai="central", runai_teams=teams, has_defaults=False, has_gangs=False, **OWN)
    assert "Run:ai project training: 6 guaranteed" in text
    assert "--namespace runai-training" in text
    assert pod_of(text)["spec"]["schedulerName"] == "runai-scheduler"
    assert not any(word in text for word in ("kai.", "gpufleet.io/gang", "gpu-fraction", "cannot start"))


def test_without_defaults_the_page_spells_out_the_labels_of_each_node_pool():
    facts = Facts("nlp", TenantSpec(), Room(4, 8), "token", False, True, {}, "nvidia/cuda", "python")
    text = page_of(replace(facts, offers={"l40s": Offer(facts.room, [{}]), "h100": Offer(Room(0, None), [{}])}))
    labels = {"kai.scheduler/queue": "nlp.l40s", "kai.scheduler/node-pool": "l40s"}
    assert pod_of(text)["metadata"]["labels"] == labels
    assert "kai.scheduler/queue: nlp.h100" in text
    assert "GPUs in node pool `h100`: none guaranteed" in text
