"""The in-process action and the ordinary module path behave alike."""

import json

import pytest
import yaml

from tests.support.cluster import kubectl

QUEUE = "gpufleet.tenancy.kai_queue"
INFO = "gpufleet.tenancy.kai_queue_info"
ORDINARY_PATH = "AnsiballZ_"


@pytest.fixture(scope="module")
def token(lab_environment):
    kubectl("create", "serviceaccount", "awx", "--namespace=default")
    kubectl("create", "clusterrolebinding", "awx", "--clusterrole=cluster-admin", "--serviceaccount=default:awx")
    yield kubectl("create", "token", "awx", "--namespace=default").stdout.strip()
    kubectl("delete", "clusterrolebinding/awx", "serviceaccount/awx", "--namespace=default")


@pytest.fixture(params=["in process", "as a module"])
def path(request, tmp_path):
    """Play keywords and environment for a path. The module path runs under a become that stays the same user."""
    if request.param == "in process":
        return {}, {}
    (tmp_path / "same_user.py").write_text(
        "from ansible.plugins.become import BecomeBase\n"
        "DOCUMENTATION = 'options: {become_user: {}, become_exe: {}, become_flags: {}, become_pass: {}}'\n"
        "class BecomeModule(BecomeBase):\n"
        "    name = 'same_user'\n"
        "    def build_become_command(self, cmd, shell):\n"
        "        super().build_become_command(cmd, shell)\n"
        "        return self._build_success_command(cmd, shell)\n"
    )
    env = {"ANSIBLE_BECOME_PLUGINS": str(tmp_path), "ANSIBLE_BECOME_ALLOW_SAME_USER": "true"}
    return {"become": True, "become_method": "same_user"}, env


def test_both_paths_honour_the_same_keywords(lab, playbooks, token, path, name, tmp_path):
    keywords, env = path
    server = yaml.safe_load(lab.kubeconfig.read_text())["clusters"][0]["cluster"]["server"]
    awx = {
        "K8S_AUTH_HOST": server,
        "K8S_AUTH_API_KEY": token,
        "K8S_AUTH_SSL_CA_CERT": str(lab.ca_file),
        "KUBECONFIG": "none",
    }
    explicit = {"host": server, "api_key": "{{ lookup('env', 'TOKEN') }}", "ca_cert": str(lab.ca_file)}
    may_fail = {"ignore_errors": True}
    steps = {
        "planned": {QUEUE: {"name": name, "gpu": {"quota": 2}}, "check_mode": True, "diff": True},
        "absent": {INFO: {"name": name}},
        "created": {QUEUE: {"name": name, "display_name": "{{ '{{ 6 * 7 }}' }}"}, "environment": "{{ awx }}"},
        "lost": {INFO: {}, "environment": {"KUBECONFIG": "/nowhere"}, **may_fail},
        "wins": {
            INFO: {"name": name, "kubeconfig": str(lab.kubeconfig)},
            "environment": {**awx, "K8S_AUTH_API_KEY": "wrong"},
        },
        "grouped": {
            INFO: {},
            "module_defaults": {"group/gpufleet.tenancy.kube": {"context": "from-group"}},
            **may_fail,
        },
        "defaulted": {INFO: {}, "module_defaults": {INFO: {"name": name}, QUEUE: {"priority": 1}}},
        "secret": {INFO: {**explicit, "name": name}},
        "misspelt": {QUEUE: {"name": name, "parnet": "x", **explicit}, **may_fail},
        "mistyped": {QUEUE: {"name": name, "priority": "high"}, **may_fail},
        "relative": {INFO: {"kubeconfig": "beside-the-playbook"}, **may_fail},
        "removed": {QUEUE: {"name": name, "state": "absent"}},
    }
    steps["wins"]["environment"].pop("KUBECONFIG")
    tasks = [{**task, "register": step} for step, task in steps.items()]
    results = "{{ {" + ", ".join(f"'{step}': {step}" for step in steps) + "} | to_json }}"
    tasks.append({"ansible.builtin.copy": {"content": results, "dest": str(tmp_path / "results")}, "become": False})
    awx["K8S_AUTH_API_KEY"] = "{{ lookup('env', 'TOKEN') }}"
    playbook = playbooks.write(
        [{"hosts": "localhost", "gather_facts": False, "vars": {"awx": awx}, **keywords, "tasks": tasks}]
    )
    (playbook.parent / "beside-the-playbook").write_text(lab.kubeconfig.read_text())

    run = playbooks.run(playbook, "-vvv", env={**env, "TOKEN": token}).succeeded()
    result = json.loads((tmp_path / "results").read_text())

    assert (f"{ORDINARY_PATH}kai_queue" in run.output) == bool(keywords)
    assert result["planned"]["changed"]
    assert "+    quota: 2" in run.output
    assert "diff" not in result["created"]
    assert result["absent"]["queues"] == []
    assert result["created"]["queue"]["display_name"] == "{{ 6 * 7 }}"
    assert "no kubeconfig at /nowhere" in result["lost"]["msg"]
    assert [queue["name"] for step in ("wins", "defaulted", "secret") for queue in result[step]["queues"]] == [name] * 3
    assert "from-group" in result["grouped"]["msg"]
    assert result["misspelt"]["msg"].startswith(f"Unsupported parameters for ({QUEUE}) module: parnet.")
    assert result["mistyped"]["msg"].startswith(
        "argument 'priority' is of type str and we were unable to convert to int"
    )
    assert not result["relative"]["failed"]
    assert result["removed"]["changed"]
    # Ansible itself prints a module's environment on its command line.
    assert token not in "".join(line for line in run.output.splitlines() if " EXEC " not in line)


def test_a_relative_kubeconfig_variable_starts_in_the_shells_folder(lab, playbooks, path, tmp_path):
    keywords, env = path
    playbook = playbooks.write([{"hosts": "localhost", "gather_facts": False, **keywords, "tasks": [{INFO: {}}]}])
    (playbook.parent / "config").write_text("another: [cluster's")
    (tmp_path / "config").write_text(lab.kubeconfig.read_text())
    playbooks.run(playbook, cwd=tmp_path, env={**env, "KUBECONFIG": "config"}).succeeded()


def test_async_takes_the_ordinary_path(playbooks, tmp_path):
    tasks = [
        {INFO: {"name": "default-queue"}, "async": 120, "poll": 1, "register": "found"},
        {"ansible.builtin.assert": {"that": ["found.queues | length == 1", "found.ansible_job_id is defined"]}},
    ]
    playbooks.run_tasks(tasks, vars={"ansible_async_dir": str(tmp_path)}).succeeded()


def test_free_form_options_are_not_echoed(playbooks, path, name):
    keywords, env = path
    values = {"token": "{{ 'hunter' ~ 2 }}"}
    tasks = [
        {"gpufleet.tenancy.vcluster_tenant": {"name": name, "values": values, **options}, "ignore_errors": True}
        for options in ({"state": "absent"}, {"state": "paused"}, {"state": "nonsense"})
    ]
    run = playbooks.run_tasks(tasks, "-vvv", env=env, **keywords).succeeded()
    assert run.recap["localhost"]["ignored"] == 2
    assert "hunter2" not in run.output
