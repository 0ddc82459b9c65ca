"""Whole inventories, read by Ansible and judged as the lookup tenant_variables judges them."""

import pytest
from ansible.inventory.manager import InventoryManager
from ansible.parsing.dataloader import DataLoader
from ansible.utils.vars import load_extra_vars
from ansible.vars.hostvars import HostVars
from ansible.vars.manager import VariableManager

from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.input.reach import Play, overreach
from ansible_collections.gpufleet.tenancy.plugins.plugin_utils._mistakes import Mistakes


@pytest.fixture
def judge(tmp_path, monkeypatch):
    """Returns the complaints by host. Templates stay as they are, and so count as values that are not blank."""

    def judge(inventory, *, extra=None, of_the_play=None, file="hosts.yml"):
        (tmp_path / file).write_text(inventory)
        monkeypatch.setattr(load_extra_vars, "extra_vars", extra or {}, raising=False)
        loader = DataLoader()
        manager = InventoryManager(loader, [str(tmp_path / file)])
        hostvars, groups = HostVars(manager, VariableManager(loader, manager), loader), manager.get_groups_dict()
        mistakes, found = Mistakes(loader, {"hostvars": hostvars, "groups": groups}), {}
        assert groups["tenants"]
        for host in groups["tenants"]:
            written, play = {**hostvars.raw_get(host), **(of_the_play or {})}, Play(host, groups["tenants"])
            said = [*mistakes.of_host(written), *overreach(play, written, mistakes.shared_answers(written, play))]
            found |= {host: " ".join(said)} if said else {}
        return found

    return judge


def pair(nlp="", vision="", group=""):
    return f"tenants:\n  vars: {{{group}}}\n  hosts:\n    nlp: {{{nlp}}}\n    vision: {{{vision}}}\n"


FED = 'tenant_state: "{{ run_state }}"'
PAUSE = {"run_state": "paused"}


@pytest.mark.parametrize(
    ("inventory", "of_the_play"),
    [
        (pair(FED, FED), {}),
        (pair(group=FED), {}),
        (pair(group="tenant_state: \"{{ wanted }}\", wanted: \"{{ lookup('vars', 'run_state') }}\""), {}),
        (pair(), {"tenant_state": "{{ run_state }}"}),
    ],
    ids=["on each host", "on the group", "through another variable", "on the play"],
)
def test_an_extra_variable_that_feeds_several_tenants_needs_consent(judge, inventory, of_the_play):
    found = judge(inventory, extra=PAUSE, of_the_play=of_the_play)
    assert sorted(found) == ["nlp", "vision"]
    assert "run_state (through tenant_state) would change all 2 tenants" in found["nlp"]
    assert "put tenant_all: true in that file" in found["nlp"]
    assert judge(inventory, extra={**PAUSE, "tenant_all": True}, of_the_play=of_the_play) == {}


@pytest.mark.parametrize(
    "inventory",
    [
        pair(FED),
        pair('tenant_values: {a: "{{ nlp_secret }}"}', 'tenant_values: {a: "{{ secret }}"}'),
        pair(group='tenant_licence: {access_key: "{{ secret }}"}'),
        pair(group='tenant_runai_settings: {domain: a.test, password: "{{ secret }}"}'),
        pair(group='tenant_values: {a: "{{ tenant_image_registry }}"}'),
    ],
    ids=["one tenant", "a secret for each", "a setting", "a credential", "fed by a setting"],
)
def test_a_file_of_secrets_and_settings_needs_none(judge, inventory):
    extra = {**PAUSE, "secret": "a", "nlp_secret": "b", "tenant_image_registry": "mirror.test"}
    assert judge(inventory, extra=extra) == {}


def test_a_name_that_feeds_some_tenants_is_let_be_on_one_with_its_own_value(judge, tmp_path):
    overriding = pair(vision="tenant_gpus: 8", group='gpus: 2, tenant_gpus: "{{ gpus }}"')
    assert judge(overriding) == {}
    assert "Did you mean tenant_gpus?" in judge(overriding, extra={"gpus": 4})["vision"]
    fed = 'tenant_gpu_limit: "{{ gpu_limit }}"'
    assert judge(pair(fed, "tenant_gpu_limit: unlimited", "gpu_limit: 4")) == {}
    for uncapped in ("", 'tenant_gpu_limit: ""'):
        assert list(judge(pair(fed, uncapped, "gpu_limit: 4"))) == ["vision"]


def test_a_hosts_near_miss_is_not_hidden_by_the_groups_value(judge, tmp_path):
    (tmp_path / "host_vars").mkdir()
    (tmp_path / "host_vars/vision.yml").write_text("gpu_limit: 4\n")
    assert sorted(judge(pair("gpu_limit: 4", group="tenant_gpu_limit: 16"))) == ["nlp", "vision"]


def test_a_limit_that_only_feeds_the_guarantee_is_no_cap(judge):
    fed = 'gpu_limit: 4, tenant_gpus: "{{ gpu_limit }}"'
    found = judge(pair(fed, fed + ', tenant_gpu_limit: "{{ gpu_limit }}"'))
    assert list(found) == ["nlp"]
    assert "gpu_limit only sets the guarantee, and caps nothing; set tenant_gpu_limit" in found["nlp"]


def test_a_number_that_an_ini_file_would_respell_is_refused(judge):
    hosts = {
        "plain": "tenant_admin_groups=1000 tenant_gpus=0x10 tenant_trusted=True other=1_0 # 0x10",
        "quoted": "tenant_admin_groups=\"'1_000'\"",
        "grouped": "tenant_admin_groups=1_000",
        "listed": 'tenant_admin_groups="[16, 0x10]"',
        "fed": 'team=0x10 tenant_department="{{ team }}"',
        "version": "",
    }
    lines = "".join(f"{host} {variables}\n" for host, variables in hosts.items())
    found = judge(f"[tenants]\n{lines}[old]\nversion\n[old:vars]\ntenant_chart_version = 1.10\n", file="hosts.ini")
    assert sorted(found) == ["fed", "grouped", "listed", "version"]
    assert "line 4, tenant_admin_groups has 1_000, which Ansible reads as 1000; write \"'1_000'\"" in found["grouped"]
    assert "has 1.10, which Ansible reads as 1.1; write '1.10'" in found["version"]
