"""The collection as it is shipped: built, then installed by a user or into an image."""

import shutil

import pytest

from tests.support.running import ROOT, call


@pytest.fixture(scope="package")
def tarball(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    call("ansible-galaxy", "collection", "build", "--output-path", folder, cwd=ROOT)
    [built] = folder.iterdir()
    return built


@pytest.fixture(scope="package")
def build_context(tarball, tmp_path_factory):
    checkout = tmp_path_factory.mktemp("checkout")
    shutil.copytree(ROOT / "awx", checkout / "awx")
    shutil.copy(tarball, checkout)
    call("ansible-builder", "create", "--file=awx/execution-environment.yml", cwd=checkout)
    return checkout / "context"


@pytest.fixture(scope="package")
def image_collections(build_context):
    """What the image's build installs."""
    folder = build_context.parent / "collections"
    install = ["ansible-galaxy", "collection", "install", "--offline", "--force", "-r", "requirements.yml"]
    call(*install, "--collections-path", folder, cwd=build_context / "_build")
    return folder
