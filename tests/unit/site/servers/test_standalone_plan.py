import base64
import json
import os
from pathlib import Path

import jsonschema
import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.machine.files import fingerprints

PLATFORM = {"host": "https://platform.example.com", "access_key": "a-secret-key"}
SUM = "ab" * 32
RHEL = 'ID="rhel"\nID_LIKE="fedora"\nVERSION_ID="9.4"'
ROCKY = 'ID="rocky"\r\nID_LIKE="rhel centos fedora"\r\nVERSION_ID="9.5"\r\n'


@pytest.fixture
def plan(modules, survey, tmp_path):
    def attempt(*surveys, machine="cpu-1", host_name="cpu-{}", **options):
        machines = {
            f"cpu-{n}": {
                "address": f"192.0.2.{n}",
                "advertise": True,
                "survey": {**each, "node_name": host_name.format(n)},
            }
            for n, each in enumerate(surveys or [survey()], 1)
        }
        defaults = {
            "name": "site",
            "kubeconfig_path": tmp_path / "host.yaml",
            "version": "0.36.1",
            "kubernetes_version": "v1.35.0",
            "pod_cidr": "10.244.0.0/16",
            "service_cidr": "10.96.0.0/12",
            "release_url": "https://releases.example.com",
            "installer": {"sha256": SUM},
            "binary": {"sha256": SUM},
        }
        return modules.attempt("standalone_plan_info", machine=machine, machines=machines, **{**defaults, **options})

    return attempt


@pytest.fixture
def member(survey):
    def make(store="etcd.embedded", **changes):
        fixed = {"backing_store": store, "pod_cidr": "10.244.0.0/16", "service_cidr": "10.96.0.0/12"}
        record = {"role": "control-plane", "cluster": "site", "version": "0.36.1", "kubernetes_version": "v1.35.0"}
        facts = {"has_control_plane": True, "control_plane_ca": ["ca"], "is_serving": True, "is_joined": True}
        return survey(**{**facts, "record": {**record, "fixed": fixed}, "listening_ports": [8443], **changes})

    return make


@pytest.mark.parametrize("count", [2, 4])
def test_an_even_number_of_control_planes_is_refused(plan, survey, count):
    assert f"has {count} control-plane nodes. An even number" in plan(*[survey()] * count, platform=PLATFORM)["msg"]


@pytest.mark.parametrize(
    ("facts", "message"),
    [
        ({"release": 'ID=alpine\nPRETTY_NAME="Alpine Linux v3.20"'}, "Alpine Linux v3.20 is not supported"),
        ({"release": ""}, "an unknown system is not supported"),
        ({"release": "ID=ubuntu\nVERSION_ID=20.04"}, "too old; install version 22"),
        ({"release": ROCKY, "selinux_enforcing": True}, "SELinux is enforcing"),
        ({"release": ROCKY, "missing_programs": ["iptables"]}, "run dnf install iptables"),
        ({"missing_programs": ["curl", "iptables"]}, "run apt-get install curl iptables"),
        ({"architecture": "ppc64le"}, "no vCluster for ppc64le"),
        ({"has_systemd": False}, "systemd is not running"),
        (
            {"listening_ports": [2379], "free_gib": 3},
            "port 2379 is in use; stop the program that listens on it.\n- /var",
        ),
        ({"is_joined": True}, "is a node of a cluster already"),
        ({"has_control_plane": True}, "that this role did not install"),
    ],
)
def test_an_unfit_machine_is_refused(plan, survey, facts, message):
    assert message in plan(survey(**facts))["msg"]


@pytest.mark.parametrize(
    ("facts", "warns"),
    [
        ({}, False),
        ({"release": RHEL, "selinux_enforcing": True}, False),
        ({"release": ROCKY}, False),
        ({"release": 'ID=debian\nVERSION_ID="12"'}, True),
        ({"has_swap": True}, True),
    ],
)
def test_both_families_are_accepted(plan, survey, facts, warns):
    result = plan(survey(**facts))
    assert (result["node"]["step"], bool(result["warnings"])) == ("found", warns)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"installer": {}}, "vcluster_standalone_installer.sha256 must be"),
        ({"binary": {"sha256": "abc"}}, "vcluster_standalone_binary.sha256 must be"),
        ({"binary": {"sha": SUM}}, "Did you mean sha256?"),
        ({"bundle": {"sha256": SUM}}, "either url or src"),
        ({"binary": {"url": "/srv/vcluster", "sha256": SUM}}, "for a file, use src"),
        ({"version": "latest"}, "pin an exact version"),
        ({"pod_cidr": "10.96.0.0/16"}, "overlaps"),
        ({"pod_cidr": "192.0.0.0/16"}, "pod_cidr 192.0.0.0/16 holds the servers' own 192.0.2.1"),
        ({"endpoint": "10.100.0.5"}, "service_cidr 10.96.0.0/12 holds the servers' own 10.100.0.5"),
        ({"config": {"controlPlane": {"proxy": {"port": 443}}}}, "nodes serve at 8443"),
        ({"host_name": "cpu_1"}, "the host name of cpu-1"),
        ({"state": "absent", "name": "", "confirm_delete": ""}, "vcluster_standalone_name"),
        ({"service_cidr": "10.96.0.1/12"}, "write a network"),
        ({"endpoint": "api.example.com:99999"}, "port 99999"),
        ({"endpoint": "api example"}, "not a valid name"),
        ({"config": {"deploy": {"cni": {"flannel": {"enabled": True}}}}}, "Flannel enforces no network policy"),
        (
            {"config": "controlPlane: {advanced: {kubeVip: {enabled: true}}}"},
            "kubeVip.enabled needs a vCluster Platform",
        ),
        ({"platform": {"host": "platform.example.com"}}, "platform.access_key is missing"),
        ({"platform": {**PLATFORM, "project": 'a"\nExecStartPre=x'}}, "platform.project is missing or has"),
        ({"taints": ["reserved"]}, "write KEY=VALUE:NoSchedule"),
        ({"state": "absent", "confirm_delete": "yes"}, "set vcluster_standalone_confirm_delete=site"),
    ],
)
def test_bad_settings_are_refused(plan, options, message):
    assert message in plan(**options)["msg"]


def test_three_nodes_need_a_licence(plan, survey):
    assert "three control-plane nodes need embedded etcd" in plan(*[survey()] * 3)["msg"]


def test_servers_that_share_a_host_name_are_refused(plan, survey):
    result = plan(*[survey()] * 3, host_name="ubuntu", platform=PLATFORM)
    assert "cpu-1 and cpu-2 both have the host name ubuntu" in result["msg"]


def test_three_nodes_have_exactly_one_shared_store(plan, survey):
    def with_store(store):
        return plan(*[survey()] * 3, platform=PLATFORM, config={"controlPlane": {"backingStore": store}})

    external = {"database": {"external": {"enabled": True}}}
    assert with_store(external)["node"]["config"]["controlPlane"]["backingStore"] == external
    assert "cannot share SQLite" in with_store({"etcd": {"embedded": {"enabled": False}}})["msg"]


@pytest.mark.parametrize("config", ["deploy:", "controlPlane:\nnetworking:", "deploy: {cni: {flannel: {enabled: }}}"])
def test_an_empty_key_takes_no_setting_away(plan, config):
    assert plan(config=config)["node"]["config"] == plan()["node"]["config"]


def test_settings_as_people_type_them_give_the_same_plan(plan):
    typed = plan(
        version=" v0.36.1",
        kubernetes_version="1.35.0",
        endpoint="HTTPS://API.example.com/ ",
        release_url="https://releases.example.com/",
        installer={"sha256": f"{SUM.upper()}  install-standalone.sh\n"},
        binary={"sha256": f"sha256:{SUM}"},
        config="telemetry:\r\n  enabled: false\r\n",
    )
    assert typed["node"] == plan(endpoint="api.example.com:8443", config={"telemetry": {"enabled": False}})["node"]


@pytest.mark.parametrize("typed", ["2001:db8::1", "[2001:db8::1]", "https://[2001:db8::1]:8443"])
def test_an_ipv6_endpoint(plan, typed):
    control_plane = plan(endpoint=typed)["node"]["config"]["controlPlane"]
    assert control_plane["endpoint"] == "[2001:db8::1]:8443"
    assert "2001:db8::1" in control_plane["proxy"]["extraSANs"]


def test_the_certificate_names_every_node_and_the_users_own_names(plan, survey):
    config = {"controlPlane": {"proxy": {"extraSANs": ["api.example.com"]}}}
    control_plane = plan(*[survey()] * 3, config=config, platform=PLATFORM)["node"]["config"]["controlPlane"]
    assert control_plane["proxy"]["extraSANs"] == ["192.0.2.1", "192.0.2.2", "192.0.2.3", "api.example.com"]


def test_the_binary_follows_the_architecture(plan, survey):
    binary = plan(survey(architecture="aarch64"))["node"]["artifacts"][1]
    assert binary["url"] == "https://releases.example.com/v0.36.1/vcluster-linux-arm64-standalone"


def test_a_reinstalled_first_node_joins_instead_of_founding_a_second_cluster(plan, survey, member):
    result = plan(survey(), member(), member(is_serving=False), platform=PLATFORM)
    assert result["order"] == ["cpu-3", "cpu-2", "cpu-1"]
    assert result["node"]["step"] == "join"


def test_nodes_of_two_clusters_are_refused(plan, member):
    assert "different clusters" in plan(member(), member(), member(control_plane_ca=["x"]), platform=PLATFORM)["msg"]
    assert "belongs to cluster site" in plan(member(), name="other", state="absent", confirm_delete="other")["msg"]


def test_what_is_fixed_stays_fixed(plan, survey, member):
    assert "pod_cidr is fixed" in plan(member("SQLite"), pod_cidr="10.0.0.0/16")["msg"]
    assert "from SQLite to etcd.embedded" in plan(member("SQLite"), survey(), survey(), platform=PLATFORM)["msg"]


def test_an_upgrade_is_opt_in_and_one_minor_at_a_time(plan, member):
    installed = member("SQLite")
    assert plan(installed, installer={}, binary={})["node"]["step"] == "keep"
    assert "set vcluster_standalone_upgrade=true" in plan(installed, version="0.37.0")["msg"]
    assert "set vcluster_standalone_upgrade=true" in plan(installed, kubernetes_version="1.36.0")["msg"]
    assert "one minor version at a time" in plan(installed, version="0.38.0", upgrade=True)["msg"]
    assert plan(installed, version="0.37.0", upgrade=True)["node"]["step"] == "upgrade"


def test_an_upgrade_that_has_begun_can_only_be_finished(plan, member):
    installed = member("SQLite")
    installed["record"]["upgrading_to"] = {"version": "0.37.0", "kubernetes_version": "v1.35.0"}
    assert "cannot go back from 0.37.0" in plan(installed)["msg"]
    assert "finish it with vcluster_standalone_version=0.37.0" in plan(installed, version="0.37.0")["msg"]
    assert plan(installed, version="0.37.1", upgrade=True)["node"]["step"] == "upgrade"


def at(endpoint, installed):
    installed["record"]["fixed"]["endpoint"] = endpoint
    return installed


@pytest.mark.parametrize(
    ("former", "options"),
    [
        ("old.example.com:8443", {"endpoint": "new.example.com"}),
        ("old.example.com:8443", {}),
        ("old.example.com:8443", {"endpoint": "old.example.com:443"}),
        ("old.example.com:8443", {"endpoint": "new.example.com", "abandon_endpoints": ["other.example.com"]}),
        ("192.0.2.99:8443", {}),
        ("[2001:db8::1]:8443", {}),
    ],
)
def test_a_new_endpoint_that_would_cut_joined_nodes_off_is_refused(plan, member, former, options):
    installed = at(former, member("SQLite"))
    message = plan(installed, **options)["msg"]
    assert f"go on calling {former}" in message
    assert f"vcluster_standalone_abandon_endpoints={former}" in message
    fixed = plan(installed, **options | {"abandon_endpoints": former})["node"]["fixed"]
    assert former not in str(fixed)


def test_a_former_endpoint_stays_in_the_certificate_until_it_is_abandoned(plan, member):
    installed, new = at("old.example.com:8443", member("SQLite")), {"endpoint": "new.example.com"}
    assert plan(installed, endpoint="old.example.com")["node"]["fixed"] == installed["record"]["fixed"]
    keeping = {"controlPlane": {"proxy": {"extraSANs": ["Old.example.com"]}}}
    installed["record"]["fixed"] = plan(installed, **new, config=keeping)["node"]["fixed"]
    assert plan(installed, **new, config=keeping)["node"]["fixed"] == installed["record"]["fixed"]
    assert "go on calling old.example.com:8443" in plan(installed, **new)["msg"]
    installed["record"]["fixed"] = plan(installed, **new, abandon_endpoints="old.example.com")["node"]["fixed"]
    assert plan(installed, **new)["warnings"] == []


def test_a_load_balancer_can_be_put_in_front_of_a_node_that_goes_on_serving(plan, member):
    result = plan(at("192.0.2.1:8443", member("SQLite")), endpoint="lb.example.com")
    assert result["node"]["config"]["controlPlane"]["proxy"]["extraSANs"] == ["192.0.2.1", "lb.example.com"]


def test_a_reinstalled_node_learns_the_former_endpoint_from_the_others(plan, survey, member):
    machines = [survey(), *(at("old.example.com:8443", member()) for __ in range(2))]
    assert "go on calling old.example.com" in plan(*machines, platform=PLATFORM, endpoint="new.example.com")["msg"]


def test_another_kubeconfig_is_never_replaced_or_removed(plan, modules, tmp_path):
    path = tmp_path / "host.yaml"
    path.write_text("clusters: [{name: site}, {name: production}]")
    assert "would be lost" in plan()["msg"]
    assert not modules.run("standalone_kubeconfig", name="site", path=path, state="absent")["changed"]
    assert path.exists()


@pytest.mark.parametrize("options", [{}, {"state": "absent", "confirm_delete": "site"}], ids=["install", "reset"])
def test_another_sites_kubeconfig_of_the_same_name_is_kept(plan, member, tmp_path, options):
    authority = "-----BEGIN CERTIFICATE-----\nb3Vycw==\n-----END CERTIFICATE-----\n"

    def attempt(server, control_plane_ca):
        cluster = {"server": server, "certificate-authority-data": base64.b64encode(authority.encode()).decode()}
        (tmp_path / "host.yaml").write_text(json.dumps({"clusters": [{"name": "site", "cluster": cluster}]}))
        return plan(member("SQLite", control_plane_ca=control_plane_ca), **options).get("msg", "")

    assert "https://198.51.100.1:8443, which is another site's cluster" in attempt("https://198.51.100.1:8443", ["ca"])
    assert attempt("https://198.51.100.1:8443", fingerprints(authority)) == ""
    assert attempt("https://192.0.2.1:8443", ["ca"]) == ""


@pytest.mark.skipif("UPSTREAM_DIR" not in os.environ, reason="needs upstream's schemas in UPSTREAM_DIR")
@pytest.mark.parametrize(("version", "schema"), [("0.34.7", "v0.34.7"), ("0.37.0", "v0.37.0-rc.1")])
def test_the_config_follows_upstreams_schema(plan, survey, version, schema):
    result = plan(*[survey()] * 3, version=version, platform=PLATFORM, image_registry="registry.example.com")
    path = Path(os.environ["UPSTREAM_DIR"], "vcluster", f"values.schema-{schema}.json")
    jsonschema.validate(result["node"]["config"], json.loads(path.read_text()))


GANG_FLAGS = [
    "--feature-gates=MutatingAdmissionPolicy=true",
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
]


def api_flags(result):
    return result["node"]["config"]["controlPlane"]["distro"]["k8s"].get("apiServer", {}).get("extraArgs", [])


def test_a_new_cluster_gets_the_flags_that_gangs_need_before_the_users_own(plan):
    def with_flags(flags):
        return plan(config={"controlPlane": {"distro": {"k8s": {"apiServer": {"extraArgs": flags}}}}})

    assert api_flags(plan()) == api_flags(plan(kubernetes_version="v1.34.3")) == GANG_FLAGS
    assert api_flags(with_flags(["--feature-gates=Other=true"])) == [*GANG_FLAGS, "--feature-gates=Other=true"]
    assert "extraArgs is not a list" in with_flags("--v=2")["msg"]
    for options in ({"gangs": "No"}, {"kubernetes_version": "v1.33.0"}, {"kubernetes_version": "v1.36.0"}):
        assert api_flags(plan(**options)) == []
    assert "needs Kubernetes 1.34 or later" in plan(gangs=True, kubernetes_version="v1.33.0")["msg"]


def test_an_existing_cluster_gets_those_flags_only_when_asked_and_then_keeps_them(plan, member):
    installed = member("SQLite")
    assert api_flags(plan(installed)) == []
    asked = plan(installed, gangs="true")
    assert api_flags(asked) == GANG_FLAGS
    installed["record"]["fixed"] = asked["node"]["fixed"]
    assert plan(installed, gangs="")["node"]["config"] == asked["node"]["config"]
    assert api_flags(plan(installed, gangs=False)) == []
