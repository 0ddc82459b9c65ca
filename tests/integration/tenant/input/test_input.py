"""Inventories and extra variables as people type them, through the real playbooks and without a write."""

import re

import pytest
import yaml

MEANT = {
    "octal": ("{tenant_gpus: 010, tenant_gpu_limit: 0x10}", "10 GPUs guaranteed tenant_gpu_limit=16"),
    "fed": ('{gpus: 3, team: 0100, tenant_gpus: "{{ gpus }}", tenant_department: "{{ team }}"}', "department 0100"),
    "numbers": ("{tenant_admin_groups: [0123, 1_000, 0x10, 12:30]}", "- '0123' + - '1_000' + - '0x10' + - '12:30'"),
    "directory": ("\n      tenant_admin_groups: CN=a,OU=b", "admin_groups: +- CN=a,OU=b"),
    "ranged": ('{tenant_isolation: dedicated, tenant_nodes: "gpu-[07:08]"}', "nodes: +- gpu-07 +- gpu-08"),
}
REFUSED = {
    "comma": ("{tenant_gpus: 1,5}", "cuts the value of tenant_gpus short"),
    "twice": ("\n      tenant_gpu_limit: 2\n      tenant_gpu_limit: 20", "tenant_gpu_limit is written twice, on lines"),
    "again": ("{tenant_gpu_limit: 2}\n    again: {}", "again is written twice"),
    "typo": ("{tennant_gpu_limit: 4, gpus: 4}", "gpus has no effect on a tenant. Did you mean tenant_gpus?"),
    "nested": ("{vars: {tenant_gpu_limit: 4}}", "nested under vars has no effect; write tenant_gpu_limit beside it"),
    "pkey": ("{tenant_ib_pkey: 0010}", "tenant_ib_pkey is '0010'; write a PKey in hexadecimal"),
    "version": ("{tenant_kubernetes_version: 1.30}", "is '1.30'; pin an exact version"),
}
OTHER_GROUPS = """
tenant_servers:
  hosts: {metal-01, metal-02}
all:
  vars:
    gpus: 8
    broken: "{{ 1 / 0 }}"
    admin_groups: !vault "$ANSIBLE_VAULT;1.1;AES256\\n00"
"""


@pytest.fixture
def pair(plays):
    return plays.inventory({"nlp": {"tenant_gpus": 1}, "vision": {"tenant_gpus": 2}}, tenant_trusted=True)


def failures(run):
    return dict(re.findall(r"fatal: \[(\S+)\]: FAILED! => (.*?)(?= fatal:| \[ERROR| TASK| PLAY|$)", run.text))


def test_each_host_is_read_as_meant_or_refused_with_the_cause(plays, tmp_path):
    hosts = "".join(f"    {name}: {written}\n" for name, (written, __) in {**MEANT, **REFUSED}.items())
    (tmp_path / "odd.yml").write_text(f"\ufefftenants:\n  hosts:\n{hosts}{OTHER_GROUPS}", newline="\r\n")
    run = plays.onboard(plays.inventory({}, tenant_trusted=True), "-i", tmp_path / "odd.yml", "--check", "--diff")

    refused = failures(run)
    assert sorted(refused) == sorted(REFUSED), run.output
    assert [name for name, (__, cause) in REFUSED.items() if cause not in refused[name]] == []
    plan = re.sub(r"[\s+]", "", run.text)
    assert [name for name, (__, value) in MEANT.items() if re.sub(r"[\s+]", "", value) not in plan] == [], run.output


def test_an_answer_that_would_change_everyone_is_refused(audit, plays, pair):
    with audit.no_writes():
        refused = failures(plays.onboard(pair, tenant="nlp", tenant_state="paused"))
    assert sorted(refused) == ["nlp", "vision"]
    assert "tenant has no effect on a tenant. Did you mean tenant_name?" in refused["vision"]
    assert "add -e tenant_name=NAME to choose one, or -e tenant_all=true" in refused["vision"]


def test_one_tenant_or_consent_lets_an_answer_through(plays, pair):
    answer = ("--check", "-e", "{tenant_department: 0100}")
    assert plays.onboard(pair, *answer, "--limit=nlp").succeeded().text.count("in department 0100") == 1
    assert plays.onboard(pair, *answer, tenant_all=True).succeeded().text.count("in department 0100") == 2


def test_a_slice_with_one_tenant_is_not_the_whole_run(plays):
    inventory = plays.inventory({"nlp": {"gpus": 1}}, tenant_trusted=True, tenant_gpus="{{ gpus }}")
    refused = failures(plays.onboard(inventory, "--check", gpus=4, awx_workflow_job_id=7))
    assert "gpus (through tenant_gpus) would change every tenant of this run, in all its slices" in refused["nlp"]


def test_the_role_alone_keeps_to_the_tenant_that_was_named(playbooks, plays, pair):
    play = playbooks.write([{"hosts": "tenants", "gather_facts": False, "roles": ["gpufleet.tenancy.tenant"]}])
    run = playbooks.finish(plays.start(play, pair, "--check", tenant_name="nlp", tenant_gpu_limit=5)).succeeded()
    assert re.findall(r"GPUs: (\d) guaranteed, at most 5", run.text) == ["1"]
    assert run.recap["vision"]["changed"] == 0


def test_the_role_in_a_loop_counts_as_several_tenants(playbooks):
    task = {
        "include_role": {"name": "gpufleet.tenancy.tenant"},
        "vars": {"tenant_name": "{{ tenant.name }}", "tenant_gpus": "{{ tenant.gpus }}"},
        "loop": [{"name": "nlp", "gpus": 1}, {"name": "vision", "gpus": 2}],
        "loop_control": {"loop_var": "tenant"},
    }
    [refusal] = failures(playbooks.run_tasks([task], "--check", "-e", "tenant_state=paused")).values()
    assert "Tenant nlp: Given as an extra variable, tenant_state would change every tenant" in refusal


def test_the_fleets_playbooks_see_the_same_values_and_mistakes(playbooks, tmp_path):
    hosts = "{nlp: {gpu_limit: 4}, vision: {tenant_department: 0100}}"
    (tmp_path / "odd.yml").write_text(f"tenants:\n  hosts: {hosts}{OTHER_GROUPS}")
    declared = "{{ lookup('gpufleet.tenancy.declared_tenants') | to_json }}"
    task = {"copy": {"content": declared, "dest": str(tmp_path / "declared")}}
    playbooks.run_tasks([task], "-i", tmp_path / "odd.yml", "-e", "tenant_gpus=2").succeeded()

    found = yaml.safe_load((tmp_path / "declared").read_text())
    nlp, vision, others = (each["variables"] for each in (*found["tenants"].values(), found["others"]))
    assert "Did you mean tenant_gpu_limit?" in nlp["mistakes"][0]
    assert (vision["tenant_department"], vision.get("mistakes"), others.get("mistakes")) == ("0100", None, None)
    assert found["others"]["answered"] == {"tenant_gpus": ["tenant_gpus"]}
