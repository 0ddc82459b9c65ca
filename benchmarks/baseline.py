"""Run the kubernetes.core playbook that ours is compared with."""

import base64
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from lab import layout

from .measuring import FORKS, Bench, Cost

_PLAYBOOK = Path(__file__).with_name("baseline.yml")
_PACKAGE = "ansible==12.3.0"
_SAMPLE = "samplename"


class Baseline:
    """Writes for each tenant what our playbook wrote for a sample."""

    def __init__(self, bench: Bench, **variables: object) -> None:
        self._bench = bench
        bench.onboard([_SAMPLE], **variables)
        namespace = f"--namespace=tenant-{_SAMPLE}"
        helm = (_SAMPLE, namespace, "--output=json")
        version = json.loads(bench.call("helm", "get", "metadata", *helm))["version"]
        objects = self._objects(f"namespace/tenant-{_SAMPLE}", f"queue/{_SAMPLE}")
        own = {
            "own_objects": [*objects, *self._objects("networkpolicies", namespace)],
            "own_values": json.loads(bench.call("helm", "get", "values", *helm)),
        }
        policies = (f"validatingadmissionpolicy{kind}/tenants.gpufleet.io" for kind in ("", "binding"))
        site = {"apiVersion": "v1", "kind": "List", "items": self._objects(*policies, "queue/tenants")}
        self._variables = {
            **json.loads(json.dumps(own).replace(_SAMPLE, "{{ inventory_hostname }}")),
            "site_objects": str(bench.write("site.json", site)),
            "chart_url": f"{bench.lab.charts_url}/vcluster-{version}.tgz",
            "work_dir": str(bench.folder),
        }
        self._environment = {"ANSIBLE_COLLECTIONS_PATH": str(_install())}

    def play(self, names: list[str]) -> Cost:
        hosts = self._bench.inventory(names, **self._variables)
        return self._bench.play(_PLAYBOOK, FORKS, hosts, env=self._environment)

    def adopt(self, names: list[str]) -> None:
        """Leave the files that a first run over these running tenants would, without the minutes that it takes."""
        self.play([_SAMPLE])
        for name in names:
            secret = ("secret", f"vc-{name}", f"--namespace=tenant-{name}", "--output=jsonpath={.data.config}")
            file = self._bench.folder / f"{name}.yaml"
            file.write_bytes(base64.b64decode(self._bench.call("kubectl", "get", *secret)))
            file.chmod(0o600)

    def _objects(self, *arguments: str) -> list[dict[str, Any]]:
        items = json.loads(self._bench.call("kubectl", "get", *arguments, "--output=json"))["items"]
        kept = ("name", "namespace", "labels", "annotations")
        return [
            {
                **{key: item[key] for key in ("apiVersion", "kind", "spec")},
                "metadata": {key: value for key, value in item["metadata"].items() if key in kept},
            }
            for item in items
        ]


def _install() -> Path:
    folder = layout.TOOLS / _PACKAGE.replace("==", "-")
    if not folder.exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile", f"--target={folder}"]
        subprocess.run([*pip, _PACKAGE], check=True)
    return folder
