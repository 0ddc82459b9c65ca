import pytest
import yaml

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.connection import connect
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.kinds import Kind
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.platform.instance_status import INSTANCE
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.platform.project import API
from tests.support.cluster import edit, existing

TEMPLATE = Kind(API, "VirtualClusterTemplate", "virtualclustertemplates", namespaced=False)


@pytest.fixture
def login(lab):
    return {"host": lab.platform_url, "api_key": lab.platform_key, "ca_cert": str(lab.ca_file)}


@pytest.fixture
def api(login, lab_environment):
    with connect(login, Run()) as client:
        yield client


@pytest.fixture
def options(login, name, modules):
    options = {**login, "engine": "platform", "project": "research", "name": name}
    yield options
    modules.run("vcluster_tenant", **options, state="absent", adopt=True)


@pytest.fixture
def template(api, name):
    spec = {"template": {"helmRelease": {"chart": {"version": "0.37.0"}}}}
    with existing(api, TEMPLATE, TEMPLATE.new(name, spec=spec)):
        yield {"name": name}


def writes(lab, since):
    return [each for each in lab.platform_requests()[since:] if each[0] != "GET" and not each[1].endswith("/selves")]


def test_a_template_with_parameters_gives_a_cluster_and_its_kubeconfig(modules, options, template, api, lab, name):
    options |= {"template_ref": template, "parameters": {"gpus": 8, "note": "y", "token": "s3cret"}}
    start = len(lab.platform_requests())
    preview = modules.run("vcluster_tenant", check_mode=True, return_kubeconfig=True, **options)
    assert (preview["changed"], preview["ready"], writes(lab, start)) == (True, False, [])
    assert "s3cret" not in str(preview)

    result = modules.run("vcluster_tenant", return_kubeconfig=True, **options)
    assert (result["ready"], result["chart_version"]) == (True, "0.37.0")
    assert yaml.safe_load(result["kubeconfig"])["clusters"][0]["cluster"]["server"] == result["endpoint"]
    spec = api.get(INSTANCE, name, "p-research")["spec"]
    assert spec["clusterRef"] == {"cluster": "loft-cluster", "namespace": f"tenant-{name}"}
    assert spec["parameters"] == '"gpus": 8\n"note": "y"\n"token": "s3cret"\n'

    start = len(lab.platform_requests())
    assert not modules.run("vcluster_tenant", **options)["changed"]
    assert writes(lab, start) == []
    assert modules.run("vcluster_tenant", **options | {"parameters": {}})["changed"]
    assert "parameters" not in api.get(INSTANCE, name, "p-research")["spec"]


def test_without_a_template_it_has_the_helm_engines_defaults_and_rules(modules, options, api, name):
    modules.run("vcluster_tenant", isolation="dedicated", kubernetes_version="1.35.0", **options)
    assert not modules.run("vcluster_tenant", isolation="dedicated", **options)["changed"]
    release = dig(api.get(INSTANCE, name, "p-research"), "spec.template.helmRelease")
    values = yaml.safe_load(release["values"])
    assert release["chart"] == {"version": "0.36.1"}
    assert dig(values, "sync.fromHost.nodes.selector.labels") == {"gpufleet.io/tenant": name}
    assert dig(values, "controlPlane.distro.k8s.image.tag") == "v1.35.0"
    for given, text in (
        ({"isolation": "private"}, "privateNodes.enabled is fixed at creation"),
        ({"chart_version": "0.38.0"}, "one minor version at a time"),
        ({"host_cluster": "far"}, "cannot move to far"),
        ({"template_ref": {"name": "any"}}, "cannot change between template_ref"),
    ):
        assert text in modules.refusal("vcluster_tenant", **options, **given)


def test_pause_resume_info_and_removal(modules, options, api, name):
    def state():
        return [
            (each["state"], each["rolled_out"]) for each in modules.run("vcluster_tenant_info", **options)["clusters"]
        ]

    modules.run("vcluster_tenant", **options)
    assert [modules.run("vcluster_tenant", state="paused", **options)["changed"] for __ in "12"] == [True, False]
    assert state() == [("paused", False)]
    # Or the next request would wake it.
    assert api.get(INSTANCE, name, "p-research")["metadata"]["annotations"]["sleepmode.loft.sh/force-duration"] == "0"
    assert modules.run("vcluster_tenant", **options)["ready"]
    assert state() == [("present", True)]
    assert (
        "token" in modules.run("vcluster_tenant_info", return_kubeconfig=True, **options)["clusters"][0]["kubeconfig"]
    )
    assert [modules.run("vcluster_tenant", state="absent", **options)["changed"] for __ in "12"] == [True, False]
    assert state() == []


def test_the_ready_of_the_previous_spec_does_not_hide_a_failure(modules, options, template, api, name):
    modules.run("vcluster_tenant", template_ref=template, **options)
    edit(api, TEMPLATE, name, {"metadata": {"annotations": {"lab.gpufleet.io/fail": "quota exceeded"}}})
    result = modules.attempt("vcluster_tenant", template_ref=template, parameters={"gpus": 99}, **options)
    assert "is Failed: DeployFailed: quota exceeded" in result["msg"]
    edit(api, TEMPLATE, name, {"metadata": {"annotations": {"lab.gpufleet.io/fail": None}}})
    assert modules.run("vcluster_tenant", template_ref=template, parameters={"gpus": 9}, **options)["ready"]


def test_an_older_platform_has_another_project_prefix(modules, options, api, lab, name):
    with lab.platform_project_prefix(None):
        modules.run("vcluster_tenant", wait=False, **options)
        assert api.get(INSTANCE, name, "loft-p-research")
        modules.run("vcluster_tenant", state="absent", **options)


def test_someone_elses_cluster_is_taken_only_when_told(modules, options, api, name):
    api.create(INSTANCE, INSTANCE.new(name, "p-research", spec={"template": {}, "displayName": "Theirs"}))
    for state in ("present", "paused", "absent"):
        assert "turn on adopt" in modules.refusal("vcluster_tenant", state=state, **options)
    modules.run("vcluster_tenant", adopt=True, **options)
    assert not modules.run("vcluster_tenant", **options)["changed"]
    assert api.get(INSTANCE, name, "p-research")["spec"]["displayName"] == "Theirs"


def test_values_that_are_a_go_template_are_listed_but_not_replaced(modules, options, api, name):
    release = {"values": "{{- if .Values.ha }}\ncontrolPlane: {}\n{{- end }}\n"}
    api.create(INSTANCE, INSTANCE.new(name, "p-research", spec={"template": {"helmRelease": release}}))
    assert [each["name"] for each in modules.run("vcluster_tenant_info", **options)["clusters"]] == [name]
    assert "a Go template" in modules.refusal("vcluster_tenant", adopt=True, **options)


def test_private_nodes_need_a_way_in_of_their_own(modules, options):
    options = options | {"isolation": "private", "check_mode": True}
    assert "set expose" in modules.run("vcluster_tenant", **options)["warnings"][0]
    assert not modules.run("vcluster_tenant", expose={"type": "load_balancer"}, **options).get("warnings")


@pytest.mark.parametrize(
    ("given", "text"),
    [
        ({"project": ""}, "set project"),
        ({"engine": "helm"}, "project is for engine: platform"),
        ({"parameters": {"a": 1}}, "set template_ref"),
        ({"template_ref": {"name": "nowhere"}}, "no VirtualClusterTemplate nowhere"),
        ({"template_ref": {"name": "any"}, "values": {"a": 1}}, "the template decides values"),
        ({"template_ref": {"name": "any"}, "isolation": "private"}, "the template decides isolation"),
        ({"chart": {"path": "/charts/vcluster"}}, "fetches the chart itself"),
        ({"service_account": {"name": "ci", "cluster_role": "view"}}, "whatever service_account says"),
        ({"kubeconfig_ttl": 0}, "above 0"),
        ({"api_key": "wrong"}, "Check the credentials"),
    ],
)
def test_bad_input_is_refused(modules, options, given, text):
    assert text in modules.refusal("vcluster_tenant", **options | given)
