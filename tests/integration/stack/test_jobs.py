"""Scripts, Jobs and hooks, and running them again."""

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.names import STATE_NAMESPACE
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import secret_data
from ansible_collections.gpufleet.tenancy.plugins.module_utils._stack.health import JOB
from tests.support import stacks as building
from tests.support.cluster import edit
from tests.support.running import eventually
from tests.support.stacks import config_map, deployment, job, parameter, template


def test_a_bash_app_runs_as_a_job_and_again_on_a_change_or_a_retry(stack, task, kube, name):
    bash = {"script": "echo {{ .Values.word }}", "clusterRole": "view"}
    stack.define(template(task("sh", config={"bash": bash}), task("other"), parameters=[parameter("word")]))

    def jobs(**options):
        stack.run(image="tools:1", **{"parameters": {"word": "{{b}}"}, **options})
        (found,) = kube.find(JOB, name)
        assert (found["status"]["succeeded"], found["spec"]["template"]["spec"]["containers"][0]["image"]) == (
            1,
            "tools:1",
        )
        return found["metadata"]["uid"]

    first, changed = jobs(parameters={"word": "a"}), jobs()
    assert secret_data(kube.get(kinds.SECRET, f"{name}-sh-script", name)) == {"script.sh": b"echo {{b}}"}
    assert kube.get(kinds.CLUSTER_ROLE_BINDING, f"stack:{name}:{name}-sh:view")["subjects"][0]["namespace"] == name
    assert jobs(retry=["all"]) == changed
    retried = jobs(retry=["sh"])
    annotations = {"platform.vcluster.com/stack-retry": "sh"}
    edit(kube, kinds.CONFIG_MAP, f"stack-{name}", {"metadata": {"annotations": annotations}}, STATE_NAMESPACE)
    annotated = jobs()
    assert (len({first, changed, retried, annotated}), jobs(), stack.release("other").revision) == (4, annotated, 1)


def test_the_retry_annotation_in_a_file_spares_a_healthy_task(stack, task, name):
    tasks = [task("sick", deployment("sick", fail="down"), timeout="1s"), task("well")]
    instance = building.document("StackInstance", name, template={"tasks": tasks})
    stack.define(instance)
    stack.failure()
    instance["metadata"]["annotations"] = {"platform.vcluster.com/stack-retry": "sick,well"}
    stack.define(instance)
    assert stack.each(stack.run(check_mode=True), "action") == {"sick": "update", "well": "unchanged"}


def test_jobs_that_fail_change_or_expire(stack, task, kube, name):
    stack.define(template(task("a", job("a", fail="disk full"))))
    for __ in range(2):
        result = stack.failure()
        assert ("(JobFailed)" in result["msg"], "| disk full" in result["msg"], result["changed"]) == (True,) * 3
    stack.define(template(task("a", job("a"))))
    stack.run()
    stack.define(template(task("a", job("a", log="changed", spec={"ttlSecondsAfterFinished": 0}))))
    assert stack.run()["changed"]
    eventually(lambda: not kube.find(JOB, name))
    assert not stack.run()["changed"]


def test_a_failed_install_hook_is_explained_and_is_not_skipped_next_time(stack, task):
    gate = job("gate", hook="post-install", fail="no GPUs yet")
    stack.define(template(task("a", f"{config_map('a', key='value')}---\n{gate}")))
    for __ in range(2):
        message = stack.failure()["msg"]
        assert ("Hook Job gate did not succeed" in message, "| no GPUs yet" in message) == (True, True)
    stack.define(template(task("a", f"{config_map('a', key='value')}---\n{job('gate', hook='post-install')}")))
    assert stack.run()["phase"] == "Healthy"


def test_a_failed_hook_with_a_generated_name_is_a_failure_and_no_crash(stack, task):
    gate = job("gate", hook="post-install", fail="no").replace("  name: gate\nspec:", "  generateName: gate-\nspec:")
    stack.define(template(task("a", f"{config_map('a', key='value')}---\n{gate}")))
    assert ("generateName" in gate, stack.each(stack.failure(), "reason")) == (True, {"a": "DeployFailed"})
