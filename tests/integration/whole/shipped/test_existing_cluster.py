"""The Molecule scenario for a user's own cluster, with the lab in that cluster's place."""

import json
import os
import subprocess

import pytest

from tests.support.cluster import lab_chart
from tests.support.running import ROOT, Finished

pytestmark = pytest.mark.release


@pytest.fixture
def molecule(lab, lab_environment, tenants, tmp_path):
    tenants.names.add("molecule-trial")

    def run(**environment):
        variables = {"tenant_chart": lab_chart(lab), "audit_output_dir": str(tmp_path / "reports")}
        done = subprocess.run(
            ["molecule", "test", "--scenario-name=existing_cluster", "--", f"--extra-vars={json.dumps(variables)}"],
            cwd=ROOT,
            env={**os.environ, "MOLECULE_EPHEMERAL_DIRECTORY": str(tmp_path / "run"), "NO_COLOR": "1", **environment},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        return Finished(done.returncode, done.stdout + done.stderr)

    return run


def test_it_leaves_the_shells_own_cluster_alone(molecule, tenants):
    refused = molecule(EXISTING_CLUSTER_KUBECONFIG="")
    assert refused.code != 0
    assert "Set EXISTING_CLUSTER_KUBECONFIG" in refused.text
    assert "changed=1" not in refused.output
    assert tenants.info("molecule-trial") is None


def test_it_passes_on_the_named_cluster_beside_another_tenant(lab, molecule, tenants, name, tmp_path):
    tenants.onboard(name)
    before = tenants.info(name)
    molecule(EXISTING_CLUSTER_KUBECONFIG=str(lab.kubeconfig), KUBECONFIG=str(tmp_path / "none")).succeeded()
    assert "molecule-trial" in (tmp_path / "reports/tenants/molecule-trial/audit.html").read_text()
    assert (tenants.info("molecule-trial"), tenants.info(name)) == (None, before)
