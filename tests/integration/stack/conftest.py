from functools import partial

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._helm.release import find_release
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.kinds import CONFIG_MAP
from tests.support.stacks import HELMS, config_map, from_config_map, inline, parameter, published, template, write


class Instance:
    """One instance, whose Apps go to a namespace of the same name."""

    def __init__(self, modules, kube, name, folder):
        self._modules, self._kube, self.name, self._folder = modules, kube, name, folder
        self.options = {"name": name}

    def define(self, *documents):
        self.options["src"] = str(write(self._folder, *documents))

    def run(self, **options):
        return self._modules.run("stack_instance", **{**self.options, **options})

    def failure(self, **options):
        result = self._modules.attempt("stack_instance", **{**self.options, **options})
        assert result.get("failed"), result
        return result

    def refusal(self, **options):
        return self._modules.refusal("stack_instance", **{**self.options, **options})

    def info(self, **options):
        shared = {key: value for key, value in self.options.items() if key not in ("src", "destination", "helm_binary")}
        return next(iter(self._modules.run("stack_instance_info", **shared, **options)["instances"]), None)

    def release(self, task):
        return find_release(self._kube, f"{self.name}-{task}", self.name)

    def data(self, config_map):
        return (self._kube.get(CONFIG_MAP, config_map, self.name) or {}).get("data")

    @staticmethod
    def each(result, field):
        return {task["name"]: task[field] for task in result["tasks"]}


@pytest.fixture
def stack(modules, kube, name, tmp_path):
    return Instance(modules, kube, name, tmp_path)


@pytest.fixture(params=HELMS)
def each_helm(request, stack, lab):
    stack.options["helm_binary"] = lab.tools / request.param


@pytest.fixture
def task(name):
    return partial(inline, namespace=name)


@pytest.fixture
def handoff(stack, task, name):
    outputs = [from_config_map("text", "first", namespace=name)]
    stack.define(
        template(
            task("first", config_map("first", key="{{ .Values.text | quote }}"), outputs=outputs),
            task("second", config_map("second", key="{{ .Outputs.first.text | quote }}"), needs=["first"]),
            task("bystander", needs=["first"]),
            parameters=[parameter("text", defaultValue="hello")],
            publishedOutputs=[published("text", "first")],
        )
    )
    return stack
