"""The images of the examples on a tenant's page, for a site without internet."""

from unittest import mock

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.guide import published
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.guide.page import page_of
from tests.support.guide import manifests

pytestmark = pytest.mark.slow

MIRROR = {"image_registry": "mirror.example.test"}
OWN = {"example_cuda_image": " own.example.test/cuda:1 ", "example_python_image": "own.example.test/python:3"}


@pytest.mark.parametrize(
    ("given", "cuda", "python"),
    [
        ({}, "nvcr.io/nvidia/k8s/cuda-sample", "docker.io/library/python"),
        (MIRROR, "mirror.example.test/nvidia/k8s/cuda-sample", "mirror.example.test/library/python"),
        (MIRROR | OWN, "own.example.test/cuda", "own.example.test/python"),
    ],
)
def test_the_examples_follow_the_mirror_unless_an_image_is_named(tenants, name, given, cuda, python):
    with mock.patch.object(published, "page_of", wraps=page_of) as written:
        tenants.onboard(name, check_mode=True, started=True, gpus=2, **given)
    workloads = [each["spec"] for each in manifests(page_of(*written.call_args.args)).values()]
    images = [each["template"]["spec"]["containers"][0]["image"] for each in workloads if "template" in each]
    assert [image.partition(":")[0] for image in images] == [cuda, cuda, python]
