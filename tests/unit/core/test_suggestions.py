import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import suggestion
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.input.variables import SETTINGS
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.layers import SPEC

VARIABLES = [f"tenant_{name}" for name in (*SPEC, *SETTINGS)]
NODES = ["cpu-01", *(f"gpu-0{number}" for number in range(1, 9))]


@pytest.mark.parametrize(
    ("word", "known", "meant"),
    [
        ("tenant_gpu", VARIABLES, "tenant_gpus"),
        ("tenant_gpu_limt", VARIABLES, "tenant_gpu_limit"),
        ("tenant_limit_gpu", VARIABLES, "tenant_gpu_limit"),
        ("tenant_gpuLimit", VARIABLES, "tenant_gpu_limit"),
        ("tenant_license", VARIABLES, "tenant_licence"),
        ("gpu-8", NODES, "gpu-08"),
        ("GPU01", NODES, "gpu-01"),
        ("bd", ["db", "web"], "db"),
        ("repo", ["repo_url", "name"], "repo_url"),
    ],
)
def test_a_close_name_is_offered(word, known, meant):
    assert suggestion(word, known) == f"Did you mean {meant}?"


@pytest.mark.parametrize(
    "word", ["tenant_owner", "tenant_colour", "tenant_id", "tenant_contact", "x" * 200_000], ids=len
)
def test_a_shared_prefix_does_not_make_names_close(word):
    assert suggestion(word, VARIABLES) == "No known name is like it; correct it or remove it."


def test_without_a_close_name_the_sentence_still_helps():
    assert suggestion("acme", ["vision", "nlp"]) == "Choose from nlp, vision."
    assert suggestion("a", ["b"]) == "Choose from b."
    assert suggestion("acme", []) == "There is none to choose from."
    assert suggestion("acme", ["nlp"], otherwise="Onboard it.") == "Onboard it."
