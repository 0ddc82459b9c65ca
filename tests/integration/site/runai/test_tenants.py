"""Tenants with Run:ai on the host's nodes, and a dedicated control plane. Molecule has private tenants."""

import contextlib
import json

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._helm.release import find_release
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.api_error import ApiError
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import secret_data
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.gpu_operator.health import CLUSTER_POLICY
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.kai.queue import QUEUE
from lab.pki import Authority
from tests.support.cluster import edit, pod, running, subjects
from tests.support.marks import licensed
from tests.support.runai_role import PASSWORD, TOKEN, mirrors, public_mirrors, secret, shown
from tests.support.runai_tenants import LICENCE, OWN_TOKEN, PRIVATE, TEAMS
from tests.support.running import eventually
from tests.support.syncer import ONE_GPU, syncer_of

pytestmark = pytest.mark.slow


@contextlib.contextmanager
def gpus_broken(kube, modules):
    def steer(value):
        annotations = {"lab.gpufleet.io/no-gpus": value}
        edit(kube, CLUSTER_POLICY, "cluster-policy", {"metadata": {"annotations": annotations}})
        eventually(lambda: modules.run("gpu_operator_info")["healthy"] == (value is None))

    try:
        steer("true")
        yield
    finally:
        steer(None)


def test_a_dedicated_control_plane_from_preview_to_removal(role, kube, modules, audit, playbooks):
    role.remove()
    dedicated = {"environment": "dedicated", "teams": TEAMS, "registry_token": ""}
    with gpus_broken(kube, modules), audit.no_writes():
        for environment in ("host", "dedicated"):
            assert "the GPU Operator, which Run:ai needs" in role.refusal(environment=environment, timeout=1)
    with audit.no_writes():
        assert "Run:ai cluster runai" in subjects(role.run(check_mode=True, **dedicated))

    variables = playbooks.write(role.variables(**dedicated))
    task = {"ansible.builtin.include_role": {"name": "gpufleet.tenancy.runai"}}
    output = playbooks.run_tasks([task], "-vvv", "--diff", "-e", f"@{variables}").succeeded().output
    runai = role.api(kube)
    assert [cluster["state"] for cluster in runai.run("cluster_info")["clusters"]] == ["Connected"]
    assert runai.names("projects") == ["training"]
    assert find_release(kube, "runai-cluster", "runai").chart_version == "3.0.20"
    assert "Run:ai is at https://runai.example.test" in output
    key = secret(kube, "runai-backend", "runai-backend-tls")["tls.key"].splitlines()[2]
    assert shown(output, PASSWORD, TOKEN, key, *runai.plane.secrets()) == []

    written = runai.writes()
    with audit.no_writes():
        assert not role.run(**dedicated)["changed"]
    assert runai.writes() == written

    runai.plane.fill("training", "bert")
    with audit.no_writes():
        assert "training still has workload bert" in role.refusal(environment="dedicated", cluster_domain="new.test")
    role.run(environment="dedicated", confirm_delete_teams="training")
    assert runai.names("projects") == runai.names("workloads") == []
    role.remove(environment="dedicated")
    assert [kube.get(kinds.NAMESPACE, name) for name in ("runai", "runai-backend")] == [None, None]
    assert secret(kube, "gpufleet-system", "runai-cluster-runai") == {}


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"isolation": "shared", "nodes": []}, "cannot share nodes with another"),
        ({"runai": "dedicated"}, "set tenant_isolation: private"),
        ({"runai": None}, "tenant_runai_teams is set but tenant_runai is not"),
        ({"runai": None, "runai_teams": [], "runai_settings": {"tls": "provided"}}, "tenant_runai_settings is set but"),
        ({"gpu_limit": 4}, "needs a KAI queue"),
        ({"licence": None}, "needs a vCluster Platform licence"),
        ({"runai_settings": {"password": "Its-own-1"}}, "is for tenant_runai: dedicated"),
        ({"runai_settings": {"version": "2.25"}}, "version is for tenant_runai: dedicated"),
        ({"runai_settings": {"ingress_class": "traefik"}}, "ingress_class is for private nodes"),
        ({"runai_settings": {"domian": "a.test"}}, "Did you mean tenant_runai_settings.domain?"),
        ({"stacks": [{"name": "runai-cluster", "src": "examples/stacks/registry"}]}, "are Run:ai's own"),
        (PRIVATE | {"runai": "dedicated", "runai_settings": {"version": "2.26"}}, "need a registry token"),
        ({"runai_settings": {}}, "set tenant_runai_settings.registry_token to one of its own"),
        ({"runai_settings": {"registry_token": TOKEN}}, "so it cannot be the site's"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_a_tenant_that_could_not_work_is_refused(central, tenants, audit, spec, name, variables, expected):
    with audit.no_writes():
        assert expected in tenants.refusal(name, **spec | variables)


def test_a_survey_keeps_the_settings_but_no_credential(kube, modules, tenants, audit, name, tmp_path):
    pair = Authority.create("the clinic's").server("clinic.test")
    (tmp_path / "clinic.crt").write_text(pair.cert)
    stored = {"domain": "clinic.test", "tls": "provided", "tls_cert": "clinic.crt"}
    credentials = {"tls_key": pair.key, "password": PASSWORD, "registry_token": OWN_TOKEN}

    def survey(how, **answers):
        options = tenants.options(name, **PRIVATE, licence=LICENCE, runai="dedicated", **answers)
        options["variables"]["runai_registry_token"] = TOKEN
        answered = [f"tenant_{each}" for each in answers]
        return how("tenant", origin="survey", answered=answered, search_path=[str(tmp_path)], **options)

    first = survey(modules.run, runai_settings=stored | credentials)
    record = secret(kube, "gpufleet-system", f"tenant-{name}")
    assert json.loads(record["spec"])["runai_settings"] == stored
    assert shown([first, record], PASSWORD, TOKEN, OWN_TOKEN, pair.key.splitlines()[1]) == []
    with audit.no_writes():
        assert "set tenant_runai_settings.tls_key" in survey(
            modules.refusal, runai_settings={"registry_token": OWN_TOKEN}
        )
        assert "cannot be the site's" in survey(modules.refusal, runai_settings=credentials | {"registry_token": TOKEN})
        assert not survey(modules.run, runai_settings=credentials)["changed"]


def admits(syncer, node):
    with contextlib.suppress(ApiError):
        return bool(syncer.try_create(pod(container=ONE_GPU, nodeName=node, schedulerName="runai-scheduler")))
    return False


@pytest.mark.soak
def test_a_quarantine_stops_its_bound_pods_too(central, lab, tenants, spec, name):
    both = spec | {"nodes": ["gpu-07", "gpu-08"], "runai_teams": []}
    tenants.onboard(name, **both)
    for syncer in syncer_of(lab, name):
        assert eventually(lambda syncer=syncer: admits(syncer, "gpu-07"))
        assert "is guaranteed 16 GPUs, and its nodes have 8" in tenants.hold("gpu-07")["summary"][2]
        assert not tenants.onboard(name, **both)["changed"]
        eventually(lambda syncer=syncer: not admits(syncer, "gpu-07"))
        assert admits(syncer, "gpu-08")
        tenants.release("gpu-07")
        eventually(lambda syncer=syncer: admits(syncer, "gpu-07"))


def test_its_pods_are_admitted_only_when_bound_to_its_own_nodes(central, lab, tenants, spec, name):
    tenants.onboard(name, **spec | {"nodes": ["gpu-07", "gpu-08"], "runai_teams": []})
    for syncer in syncer_of(lab, name):
        assert eventually(lambda syncer=syncer: admits(syncer, "gpu-07") and admits(syncer, "gpu-08"))
        for elsewhere in ({}, {"nodeName": "gpu-01"}, {"nodeName": "cpu-01"}, {"nodeName": "gpu-0"}):
            assert "only to its nodes: gpu-07,gpu-08" in syncer.denial(syncer.try_create, pod(**elsewhere))
        for fields, advice in (
            ({"schedulerName": "kai-scheduler"}, "has no KAI queue"),
            ({"labels": {"runai-gpu-group": "a"}}, "the host's KAI would delete"),
            ({"labels": {"runai-gpu-group/a": "a"}}, "the host's KAI would delete"),
            ({"labels": {"app": "loft"}}, "give app another value"),
            ({"container": {"securityContext": {"privileged": True}}}, "violates PodSecurity"),
        ):
            assert advice in syncer.denial(syncer.try_create, pod(nodeName="gpu-08", **fields))
        tenants.onboard(name, **spec | {"runai_teams": []})
        assert eventually(lambda syncer=syncer: not admits(syncer, "gpu-07"))
        assert admits(syncer, "gpu-08")
    assert "fixed at onboarding" in tenants.refusal(name, nodes=["gpu-08"])


def test_nothing_is_installed_before_the_cluster_has_the_hosts_policy(role, central, tenants, name):
    tenants.onboard(name, started=True)
    by_role = {"environment": "tenant", "cluster_name": name, "kubeconfig": str(tenants.kubeconfig(name))}
    assert "cannot be the site's" in role.refusal(**by_role, on_host_nodes=True)
    refusal = role.refusal(**by_role, on_host_nodes=True, timeout=1, registry_token="anonymous")
    assert "it has no ClusterPolicy; it has no IngressClass nginx" in refusal
    assert "sync.fromHost.customResources" in refusal
    with tenants.inside(name) as inside:
        assert (central.names("clusters"), inside.get(kinds.NAMESPACE, "gpu-operator")) == ([], None)


@licensed
def test_a_central_tenant_from_preview_to_offboarding(role, central, lab, kube, modules, tenants, audit, spec, name):
    spec |= {"started": True}
    with audit.no_writes():
        preview = tenants.onboard(name, check_mode=True, **spec)
    assert {f"Run:ai cluster {name}", f"Run:ai project {name}/training"} <= set(subjects(preview))

    with gpus_broken(kube, modules):
        stopped = tenants.attempt(name, **spec | {"runai_settings": {"timeout": 1, "registry_token": OWN_TOKEN}})
    assert "the GPU Operator, which Run:ai needs" in stopped["msg"]
    with tenants.inside(name) as inside:
        assert (central.names("clusters"), inside.get(kinds.NAMESPACE, "runai")) == ([], None)
        first = tenants.onboard(name, **spec)
        [cluster] = central.run("cluster_info")["clusters"]
        assert (cluster["name"], cluster["state"], central.names("projects")) == (name, "Connected", ["training"])
        assert first["tenant"]["stacks"]["runai"]["outputs"] == {
            "url": central.plane.url,
            "cluster_uuid": cluster["uuid"],
        }
        assert shown([preview, stopped, first], PASSWORD, TOKEN, OWN_TOKEN, *central.plane.secrets()) == []
        readable = [*inside.find(kinds.SECRET), *kube.find(kinds.SECRET, f"tenant-{name}")]
        assert shown(repr(list(map(secret_data, readable))), PASSWORD, TOKEN, OWN_TOKEN) == [OWN_TOKEN]
        assert dig(find_release(inside, "runai-cluster", "runai").values, "cluster.uid") == cluster["uuid"]
        assert kube.get(QUEUE, name) is None
        inside.create(kinds.POD, pod("train", container=ONE_GPU))
        assert running(inside, "train", "default")["spec"]["nodeName"] == "gpu-08"

    written = central.writes()
    with audit.no_writes():
        # Its token is kept, so later runs need not bring it.
        assert not tenants.onboard(name, **spec | {"runai_settings": {"chart_repositories": mirrors(lab)}})["changed"]
        assert "is still connected" in role.remove(role.refusal, environment="registration", cluster_name=name)
        assert "are still registered" in role.remove(role.refusal)
    assert central.writes() == written

    central.plane.fill("training", "bert")
    with audit.no_writes():
        refusal = tenants.refusal(name, **spec | {"runai_teams": []})
    assert "training still has workload bert" in refusal
    tenants.onboard(name, **spec | {"runai_teams": [], "confirm_delete_teams": "training"})
    assert central.names("projects") == central.names("workloads") == []
    tenants.onboard(name, **spec)
    # Offboarding, below, is not held up by a team that is in use.
    central.plane.fill("training", "gpt")

    by_role = {"environment": "tenant", "cluster_name": name, "kubeconfig": str(tenants.kubeconfig(name))}
    assert not role.run(**by_role, on_host_nodes=True, teams=TEAMS, registry_token=OWN_TOKEN)["changed"]
    role.remove(**by_role)
    assert eventually(lambda: central.run("cluster_info")["clusters"][0]["state"] == "Disconnected")
    assert "is still a tenant; offboard" in role.remove(role.refusal, environment="registration", cluster_name=name)

    theirs = central.by_hand("clusters", name=name)["uuid"]
    central.plane.inject("forbidden", method="DELETE")
    failed = modules.attempt("tenant", state="absent", **tenants.options(name, confirm_delete=name))
    assert "its Run:ai registration is not removed" in failed["msg"]
    assert (kube.get(kinds.NAMESPACE, f"tenant-{name}"), tenants.info(name)["nodes"]) == (None, ["gpu-08"])
    central.plane.inject("expire_tokens", method="DELETE")
    tenants.offboard(name)
    assert [each["uuid"] for each in central.plane.state()["clusters"]] == [theirs]
    assert (tenants.info(name), secret(kube, "gpufleet-system", f"runai-cluster-{name}")) == (None, {})
    assert secret(kube, "gpufleet-system", f"runai-registry-{name}") == {}
    with central.client() as api:
        api.delete(f"clusters/{theirs}", force="true")


@licensed
def test_a_tenant_follows_the_site_to_version_3_and_needs_no_token(
    role, central, lab, kube, tenants, audit, spec, name
):
    def installed():
        return find_release(inside, "runai-cluster", "runai")

    tenants.onboard(name, **spec, started=True)
    role.run(version="3.0", chart_repositories=public_mirrors(lab))
    settings = {"chart_repositories": public_mirrors(lab), "timeout": 120}
    spec |= {"started": True, "runai_settings": settings}
    with audit.no_writes():
        preview, written = tenants.onboard(name, check_mode=True, **spec), central.writes()
    assert preview["changed"]
    upgraded = tenants.onboard(name, **spec)
    assert len(central.writes()) == len(written) + 1
    with tenants.inside(name) as inside:
        first = installed().values["controlPlane"]
        assert (installed().chart_version, first.keys()) == ("3.0.20", {"url", "bootstrapToken"})
        assert find_release(inside, "kube-prometheus-stack", "monitoring").chart_version == "88.6.5"
        assert secret(inside, "runai", "runai-reg-creds") == secret(kube, "runai-backend", "runai-reg-creds") == {}
        assert secret(kube, "gpufleet-system", f"runai-registry-{name}") == {}

        central.plane.inject("expire_tokens")
        written = central.writes()
        with audit.no_writes():
            assert not tenants.onboard(name, **spec)["changed"]
        assert central.writes() == written
        changed = tenants.onboard(name, **spec | {"runai_settings": settings | {"cluster_domain": "new.test"}})
        assert installed().values["controlPlane"]["bootstrapToken"] != first["bootstrapToken"]
    assert [cluster["state"] for cluster in central.run("cluster_info")["clusters"]] == ["Connected"]
    assert shown([preview, upgraded, changed], PASSWORD, OWN_TOKEN, *central.plane.secrets()) == []
    tenants.offboard(name)
    role.remove()
