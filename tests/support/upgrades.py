"""The versions between which tests upgrade, and a release that fails."""

import subprocess

import yaml

from lab.upstream.systems import is_real

# One real server serves all charts, and exits on the values of another minor version.
OLD, NEW = ("0.36.0", "0.36.1") if is_real("vcluster") else ("0.36.1", "0.37.0")


def broken_chart(lab, folder):
    """A release whose control plane crashes."""
    subprocess.run(["tar", "-xf", lab.dir / f"charts/vcluster-{NEW}.tgz", "-C", folder], check=True)
    file = folder / "vcluster/values.yaml"
    values = yaml.safe_load(file.read_text())
    values["controlPlane"]["statefulSet"]["pods"]["annotations"] = {
        "lab.gpufleet.io/fail": "cannot migrate the database"
    }
    file.write_text(yaml.safe_dump(values))
    return {"path": str(file.parent)}
