import pytest
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._helm.program import helm_for
from ansible_collections.gpufleet.tenancy.plugins.module_utils._stack import api
from lab import layout, tools
from tests.support.stacks import NO_CLUSTER, write


@pytest.fixture(scope="session")
def tools_dir():
    tools.install()
    return layout.TOOLS


@pytest.fixture
def helm(tools_dir):
    with helm_for(NO_CLUSTER, str(tools_dir / "bin/helm")) as program:
        yield program


@pytest.fixture
def load(tmp_path):
    def load(*documents, unknown=(), sensitive=(), **options):
        options = {"name": "demo", "src": str(write(tmp_path, *documents)) if documents else None, **options}
        checked = ArgumentSpecValidator(api.STACK_OPTIONS).validate({k: v for k, v in options.items() if v is not None})
        assert checked.error_messages == []
        return api.load_stack(checked.validated_parameters, unknown=unknown, sensitive=sensitive)

    return load


@pytest.fixture
def plan(load, helm):
    """The report and the run of a plan for a new cluster."""

    def plan(*documents, **options):
        run = Run(check_mode=True)
        return api.ensure_stack(None, helm, run, load(*documents, **options)), run

    return plan


@pytest.fixture
def refusal(plan):
    def refusal(*documents, **options):
        with pytest.raises(Failure) as caught:
            plan(*documents, **options)
        return str(caught.value)

    return refusal
