import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._site.servers.nodes.plan import (
    Cluster,
    plan_join,
    plan_removal,
)
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.machine.files import fingerprints
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.machine.survey import listening_ports

CA = "-----BEGIN CERTIFICATE-----\nAAAA\nBBBB\n-----END CERTIFICATE-----\n"
ACME = Cluster("acme", True, CA.replace("\n", "\r\n"))
RECORD = {"role": "worker", "cluster": "acme"}
JOINED = {"is_joined": True, "kubelet_ca": fingerprints(CA), "has_join_script": True, "record": RECORD}


def join(machine, cluster=ACME):
    return plan_join(Run(), "gpu-1", machine, cluster, 20)


@pytest.mark.parametrize("decide", [join, lambda machine: plan_removal("gpu-1", machine, ACME)])
@pytest.mark.parametrize(
    ("facts", "message"),
    [
        ({"kubelet_ca": ["another"]}, "joined to another cluster"),
        ({"node_name": "old-name"}, "joined as Node old-name"),
        ({"has_control_plane": True}, "it is a control-plane node"),
    ],
)
def test_a_machine_that_is_not_this_node_is_refused(survey, decide, facts, message):
    with pytest.raises(Failure, match=message):
        decide(survey(**{**JOINED, **facts}))


def test_a_joined_machine_is_kept_whatever_its_disk(survey):
    assert (
        join(survey(**JOINED, free_gib=1, listening_ports=[10250]), Cluster("acme", True, CA, {"kind": "Node"}))
        == "keep"
    )
    assert join(survey(**JOINED)) == "register"


def test_only_our_own_kubelet_may_hold_its_port(survey):
    assert join(survey(listening_ports=[10250], record=RECORD)) == "join"
    with pytest.raises(Failure, match="port 10250 is in use"):
        join(survey(listening_ports=[10250]))


def test_the_name_of_a_ready_node_is_taken(survey):
    def with_node(status):
        return Cluster("acme", True, CA, {"status": {"conditions": [{"type": "Ready", "status": status}]}})

    assert join(survey(), with_node("Unknown")) == "join"
    with pytest.raises(Failure, match="has a Ready Node gpu-1"):
        join(survey(), with_node("True"))


def test_without_a_kubeconfig_only_force_and_the_recorded_name_allow_a_reset(modules, survey, tmp_path):
    options = {"kubeconfig": tmp_path / "gone.yaml", "name": "gpu-1", "survey": survey(**JOINED), "state": "absent"}
    options["confirm_delete"] = "gpu-2, gpu-1"
    assert modules.run("node_plan_info", **options, cluster="acme", force=True)["step"] == "reset"
    assert "private_node_force=true" in modules.refusal("node_plan_info", **options, cluster="acme")
    assert "another cluster" in modules.refusal("node_plan_info", **options, cluster="globex", force=True)


@pytest.mark.parametrize("confirmation", [None, "", "gpu-10", ["gpu"], "all"])
def test_a_removal_must_name_the_host(modules, survey, tmp_path, confirmation):
    options = {"kubeconfig": tmp_path / "gone.yaml", "name": "gpu-1", "cluster": "acme", "survey": survey(**JOINED)}
    message = modules.refusal("node_plan_info", **options, state="absent", force=True, confirm_delete=confirmation)
    assert "to confirm, add gpu-1" in message


def test_only_listening_sockets_hold_a_port():
    table = """\
  sl  local_address rem_address   st tx_queue rx_queue
   0: 00000000:20FB 00000000:0000 0A 00000000:00000000
   1: 0100007F:094B 0100007F:0016 01 00000000:00000000
   0: 00000000000000000000000000000000:0016 00000000000000000000000000000000:0000 0A 00000000:00000000
"""
    assert listening_ports(table) == [22, 8443]
