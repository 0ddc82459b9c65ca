import sys
import uuid

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.connection import connect
from tests.support.stacks import config_map, inline, parameter, template

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def tenant(modules, lab, tmp_path_factory):
    """The kubeconfig of a new tenant, which is named like it."""
    name, chart = f"t{uuid.uuid4().hex[:7]}", {"repo_url": lab.charts_url, "ca_cert": lab.ca_file}
    kubeconfig = tmp_path_factory.mktemp("kubeconfigs") / f"{name}.yaml"
    kubeconfig.write_text(modules.run("vcluster_tenant", name=name, chart=chart, return_kubeconfig=True)["kubeconfig"])
    yield kubeconfig
    modules.run("vcluster_tenant", name=name, state="absent")


def test_the_example_passes_a_host_output_to_a_tenant(playbooks, modules, kube, tenant):
    variables = [f"-etenant_name={tenant.stem}", f"-etenant_kubeconfig_dir={tenant.parent}"]
    arguments = ["examples/host_to_tenant_outputs.yml", *variables]
    assert playbooks.run(*arguments, "--check").succeeded().recap["localhost"]["changed"] == 2
    playbooks.run(*arguments).succeeded()
    address = kube.get(kinds.SERVICE, "registry", "registry")["spec"]["clusterIP"]
    with connect({"kubeconfig": str(tenant)}, Run()) as inside:
        welcome = inside.get(kinds.CONFIG_MAP, "welcome", "tools")
    assert welcome["data"] == {"motd": f"Push your images to {address}:5000"}
    assert playbooks.run(*arguments).succeeded().recap["localhost"]["changed"] == 0
    modules.run("stack_instance", name="registry", state="absent")


def test_without_argo_cd_its_task_is_refused_unless_an_earlier_task_might_install_it(stack, tenant):
    application = {"name": "cd", "argoCDApplication": {"template": {"spec": {"source": {"path": "x"}}}}}
    stack.define(template(application))
    assert "install Argo CD" in stack.refusal(kubeconfig=tenant)
    stack.define(template(inline("first"), {**application, "dependsOn": ["first"]}))
    result = stack.failure(kubeconfig=tenant)
    assert (result["phase"], stack.each(result, "phase")) == ("Pending", {"first": "Healthy", "cd": "Blocked"})


def test_in_process_and_as_an_ordinary_module_no_password_is_printed(playbooks, stack, name, tmp_path):
    task = inline("a", config_map("a", key="{{ .Values.login | quote }}"), namespace=name)
    stack.define(template(task, parameters=[parameter("login", "password")]))
    install = {"gpufleet.tenancy.stack_instance": {**stack.options, "parameters": {"login": "{{ login }}{{ n }}"}}}
    tasks = [{**install, "vars": {"n": 1}}, {**install, "vars": {"n": 2}, "async": 120, "poll": 1}]
    variables = {"login": "{{ lookup('env', 'LOGIN') }}", "ansible_python_interpreter": sys.executable}
    environment = {"LOGIN": "hunter2-", "ANSIBLE_ASYNC_DIR": str(tmp_path)}
    finished = playbooks.run_tasks(tasks, "-vvv", "--diff", env=environment, vars=variables).succeeded()
    assert (finished.recap["localhost"]["changed"], stack.data("a")) == (2, {"key": "hunter2-2"})
    assert "[localhost] task a: Healthy" in finished.output
    assert "hunter2-" not in finished.output
