"""The Platform's certified templates, as stand-ins with upstream's names, parameters and outputs."""

import contextlib

import pytest
import yaml
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.connection import connect
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.kinds import Kind
from ansible_collections.gpufleet.tenancy.plugins.module_utils._stack.on_platform.objects import (
    INSTANCE,
    TEMPLATE_RESOURCES,
)
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.platform.instance_status import (
    INSTANCE as CLUSTER,
)
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.platform.project import project_namespace
from lab.pki import Authority
from tests.support.cluster import existing
from tests.support.runai import Runai
from tests.support.runai_role import TOKEN, RunaiRole, shown
from tests.support.running import eventually
from tests.support.stacks import from_config_map, from_secret, inline, parameter, published, template

CLUSTER_TEMPLATE = Kind("management.loft.sh/v1", "VirtualClusterTemplate", "virtualclustertemplates", namespaced=False)
# A star marks what is required.
PLANE = """storageClass* adminPassword* runaiRegistryCredentials* ingressClass ingressProvider domain tlsMode
    userTlsSecretName userTlsCert userTlsKey userCaCert customCAEnabled gpuProvider"""
STACKS = {
    "run-ai-dedicated-control-plane": (
        f"{PLANE} tenant clusterName runaiVersion adminUsername* dockerServer* dockerUsername* dockerEmail*",
        "ingressAddress clusterUID clientSecret",
    ),
    "run-ai-central-control-plane-host": (
        f"{PLANE} hostIngressAddress* controlPlaneName adminUsername dockerServer dockerUsername dockerEmail",
        "controlPlaneFqdn",
    ),
    "run-ai-central-control-plane-registration": (
        "tenantSlug* tenantClusterDomain ingressProvider runaiVersion",
        "controlPlaneFqdn clusterUID clientSecret",
    ),
    "run-ai-central-control-plane": ("ingressClass requireControlPlaneCA", ""),
}
CLUSTERS = {
    "runai-tenant": """tenant storageClass* runaiRegistryCredentials* adminPassword* adminUsername dockerServer
        dockerUsername dockerEmail domain""",
    "runai-tenant-central-control-plane": """nodeSelectorValue* nodeSelectorLabel controlPlaneClusterName
        ingressControllerNamespace tenantClusterDomain tenantSlug""",
}
TRAITS = {
    "adminPassword*": {"type": "password"},
    "runaiRegistryCredentials*": {"type": "password"},
    "customCAEnabled": {"type": "boolean", "defaultValue": "true"},
}


def certified(name, values):
    parameters, outputs = (each.split() for each in STACKS[name])
    sources = [(from_secret if each == "clientSecret" else from_config_map)(each.lower(), "facts") for each in outputs]
    body = template(
        inline("facts", outputs=sources),
        name=name,
        parameters=[
            parameter(each.rstrip("*"), required=each.endswith("*")) | TRAITS.get(each, {}) for each in parameters
        ],
        publishedOutputs=[published(each, "facts", each.lower()) for each in outputs],
    )
    body["metadata"]["annotations"] = {f"lab.gpufleet.io/output-{key}": value for key, value in values.items()}
    return body


def fits(given, declared):
    names = declared.split()
    return {each[:-1] for each in names if each.endswith("*")} <= set(given) <= {each.rstrip("*") for each in names}


@pytest.fixture
def runai(lab, modules):
    with lab.runai_control_plane() as plane:
        yield Runai(lab, modules, plane)


@pytest.fixture
def api(lab, lab_environment):
    with connect({"host": lab.platform_url, "api_key": lab.platform_key, "ca_cert": str(lab.ca_file)}, Run()) as client:
        yield client


@pytest.fixture
def role(lab, modules, runai, api, name):
    """The templates publish a control plane that answers, and its cluster acme."""
    values = {"controlplanefqdn": runai.plane.domain, "clusteruid": runai.by_hand("clusters", name="acme")["uuid"]}
    platform = {"host": lab.platform_url, "access_key": lab.platform_key, "ca_cert": str(lab.ca_file), "project": name}
    login = {"username": runai.plane.username, "password": runai.plane.password, "ca_cert": str(lab.ca_file)}
    with contextlib.ExitStack() as exits:
        for each in STACKS:
            exits.enter_context(existing(api, TEMPLATE_RESOURCES["StackTemplate"], certified(each, values)))
        for each in CLUSTERS:
            exits.enter_context(existing(api, CLUSTER_TEMPLATE, CLUSTER_TEMPLATE.new(each, spec={})))
        usual = {"engine": "platform", "platform": platform, "storage_class": "fast", "chart_repositories": []}
        yield RunaiRole(lab, modules, **usual, **login)
        for kind in (INSTANCE, CLUSTER):
            for left in api.find(kind, project_namespace(api, name)):
                api.delete(kind, left)
        eventually(lambda: not api.find(INSTANCE, project_namespace(api, name)))


def instances(api, project):
    found = {each["metadata"]["name"]: each["spec"] for each in api.find(INSTANCE, project_namespace(api, project))}
    assert all(fits(spec["parameters"], STACKS[spec["templateRef"]["name"]][0]) for spec in found.values()), found
    return {name: (spec["templateRef"]["name"], *spec["destination"]) for name, spec in found.items()}


def test_the_central_environments_come_and_go_in_order(role, runai, api, name):
    registration, tenant = ({"environment": each, "cluster_name": "acme"} for each in ("registration", "tenant"))
    assert "install environment host first" in role.refusal(**registration)
    assert role.run(check_mode=True)["changed"]
    assert instances(api, name) == {}
    results = [role.run()]
    assert "install environment registration first" in role.refusal(**tenant)
    results += [role.run(**registration), role.run(**tenant)]
    assert instances(api, name) == {
        "runai": ("run-ai-central-control-plane-host", "cluster"),
        "runai-reg-acme": ("run-ai-central-control-plane-registration", "cluster"),
        "runai-acme": ("run-ai-central-control-plane", "virtualCluster"),
    }
    assert results[1]["cluster_uuid"] == runai.plane.state()["clusters"][0]["uuid"]
    assert shown(results, runai.plane.password, TOKEN, "facts-clientsecret") == []
    assert [role.run(**each)["changed"] for each in ({}, registration, tenant)] == [False] * 3

    assert "clusters acme are still registered" in role.remove(role.refusal)
    assert "remove environment tenant first" in role.remove(role.refusal, **registration)
    role.remove(**tenant)
    runai.plane.inject("ignore", method="DELETE")
    assert "still lists" in role.remove(role.attempt, timeout=1, **registration)["msg"]
    assert "runai-reg-acme" in instances(api, name)
    theirs = runai.by_hand("clusters", name="acme")["uuid"]
    role.remove(**registration)
    assert [each["uuid"] for each in runai.plane.state()["clusters"]] == [theirs]

    assert "clusters acme are still registered" in role.remove(role.refusal)
    with runai.client() as client:
        client.delete(f"clusters/{theirs}", force="true")
    role.remove()
    assert instances(api, name) == {}


def test_a_dedicated_control_plane_takes_the_users_certificate(role, api, name):
    dedicated, pair = {"environment": "dedicated", "cluster_name": "acme"}, Authority.create("a").server("acme.test")
    assert "use engine native" in role.refusal(tls="cert_manager", **dedicated)
    assert "set runai_storage_class" in role.refusal(storage_class="", **dedicated)
    result = role.run(tls="provided", tls_cert=pair.cert, tls_key=pair.key, domain="acme.test", **dedicated)
    assert shown(result, pair.key.splitlines()[1]) == []
    assert instances(api, name) == {"runai-acme": ("run-ai-dedicated-control-plane", "virtualCluster")}
    sent = api.get(INSTANCE, "runai-acme", project_namespace(api, name))["spec"]["parameters"]
    keys = [load_pem_private_key(pem.encode(), None).private_numbers() for pem in (sent["userTlsKey"], pair.key)]
    assert (sent["tlsMode"], keys[0]) == ("user-provided", keys[1])
    role.remove(**dedicated)
    assert instances(api, name) == {}


@pytest.mark.parametrize(
    ("environment", "expected"), [("dedicated", "runai-tenant"), ("tenant", "runai-tenant-central-control-plane")]
)
def test_a_cluster_is_made_from_the_platforms_template(role, runai, api, name, environment, expected):
    role.run()
    given = {"environment": environment, "cluster_name": "acme"}
    given["platform"] = role.usual["platform"] | {"create_cluster": True}
    assert shown(role.run(**given), runai.plane.password, TOKEN) == []
    spec = api.get(CLUSTER, "acme", project_namespace(api, name))["spec"]
    assert spec["templateRef"] == {"name": expected}
    assert fits(yaml.safe_load(spec["parameters"]), CLUSTERS[expected])
    assert not role.run(**given)["changed"]
    role.remove(**given)
    assert api.get(CLUSTER, "acme", project_namespace(api, name)) is None
