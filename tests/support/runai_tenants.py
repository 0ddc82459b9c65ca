"""A host with Run:ai's central control plane, and the variables of a tenant that uses it."""

import pytest

from tests.support.cluster import kubectl
from tests.support.roles import Role
from tests.support.runai_role import RunaiRole, mirrors
from tests.support.running import eventually

LICENCE = {"host": "localhost", "access_key": "the-licence-key"}
OWN_TOKEN = "the-tenants-own-token"
TEAMS = [{"name": "training", "gpus": 6, "members": [{"group": "researchers", "role": "L2 researcher"}]}]
PRIVATE = {
    "isolation": "private",
    "nodes": [],
    "auto_nodes": [{"provider": "p", "static": [{"name": "a", "quantity": 1}]}],
}


@pytest.fixture(scope="module")
def role(lab, modules, kube):
    gpu_operator = Role(lab, modules, "gpu_operator", settle_seconds=0, toolkit="preinstalled")
    gpu_operator.run()
    role = RunaiRole(lab, modules)
    yield role
    role.remove()
    kubectl("delete", "namespace", "--ignore-not-found", "--wait=false", "ingress-nginx", "monitoring")
    gpu_operator.erase()
    eventually(lambda: list(modules.run("gpu_operator_info")["nodes"].values()) == [{"nvidia.com/gpu": 8}] * 8)


@pytest.fixture
def central(role, kube):
    role.run()
    return role.api(kube)


@pytest.fixture
def spec(lab):
    settings = {"chart_repositories": mirrors(lab), "registry_token": OWN_TOKEN}
    runai = {"runai": "central", "runai_settings": settings, "runai_teams": TEAMS}
    return {"nodes": ["gpu-08"], "licence": LICENCE, **runai}
