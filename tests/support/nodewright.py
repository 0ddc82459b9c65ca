"""NodeWright in the lab, and ways to steer and observe it that do not rely on the code under test."""

import contextlib
import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import annotations_of, name_of
from lab.upstream import nodewright as upstream
from lab.upstream.systems import is_real
from tests.support.cluster import edit, kubectl, pod, running
from tests.support.roles import variables_of
from tests.support.running import ROOT, Modules, eventually

NAMESPACE = "nodewright"
GPU_NODES = [f"gpu-{number:02}" for number in range(1, 9)]
REBOOT = {"type": "reboot"}
_UPSTREAM_FOLDERS = {"nodewright": ["nodewright-reconstructed", "skyhook-2026-05"], "skyhook": ["skyhook-v0.15"]}


def needs_newer(feature):
    return pytest.mark.stand_in("nodewright", reason=f"{feature} needs a newer operator than can be built")


def tuning(**fields):
    return {"tuning": {"image": "example.invalid/tuning", "version": "1.0.0", "configMap": {"a.conf": "1"}, **fields}}


def on(*nodes):
    return {"node_expressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": list(nodes)}]}


def run_role(**given):
    """Install or remove the real operator from its chart, as one replica that no test drains."""
    version = upstream.SYSTEM.archives[-1].stem.removeprefix("nodewright-")
    variables = variables_of(
        "nodewright",
        chart={"repo_url": os.environ["LAB_CHARTS_URL"], "ca_cert": os.environ["LAB_CA_FILE"]},
        version=version,
        timeout=180,
        node_selector={"gpufleet.io/control-planes": "true"},
        values={"controllerManager": {"replicas": 1, "podDisruptionBudget": {"minAvailable": 0}}},
        **given,
    )
    return Modules().run("site_install", part="NodeWright", src=ROOT / "roles/nodewright/files", variables=variables)


def remove_all_traces(kube):
    if is_real("nodewright"):
        run_role(state="absent", confirm_delete="nodewright")
    crds = [name for name in kubectl("get", "crd", "-o", "name").stdout.split() if _is_nodewrights(name)]
    kubectl("delete", "--ignore-not-found", "--wait=false", f"namespace/{NAMESPACE}", *crds)
    kubectl("delete", "--ignore-not-found", *crds, "-n", NAMESPACE, "deployment/nodewright-controller-manager")
    eventually(lambda: not kube.get(kinds.NAMESPACE, NAMESPACE))


def _is_nodewrights(name):
    return name.endswith(("nodewright.nvidia.com", "skyhook.nvidia.com"))


class Site:
    """A cluster that serves one generation: the new one beside the old, or the old one alone."""

    def __init__(self, kube, modules, generation, *, is_host=True):
        self._is_real = is_host and is_real("nodewright")
        generation = "skyhook" if self._is_real else generation
        self.kube, self.modules, self.generation = kube, modules, generation
        self.group = f"{generation}.nvidia.com"
        kind = {"nodewright": "NodeWright", "skyhook": "Skyhook"}[generation]
        self.kind = kinds.Kind(f"{self.group}/v1alpha1", kind, f"{generation}s", False)
        self.policies = kinds.Kind(f"{self.group}/v1alpha1", "DeploymentPolicy", "deploymentpolicies", False)

    def install(self, kubeconfig=None):
        if self._is_real:
            run_role()
            return
        groups = "skyhook" if self.generation == "skyhook" else "nodewright,skyhook"
        command = ["helm", "template", "nodewright", ROOT / "lab/charts/nodewright", "-n", NAMESPACE]
        items = list(yaml.safe_load_all(subprocess.check_output([*command, "--set", f"lab.groups={{{groups}}}"])))
        if root := os.environ.get("UPSTREAM_DIR"):
            folders = [Path(root, "nodewright", folder) for folder in _UPSTREAM_FOLDERS[self.generation]]
            theirs = [yaml.safe_load(path.read_text()) for folder in folders for path in folder.glob("*.yaml")]
            items = list({name_of(item): item for item in [*items, *theirs]}.values())
        items.insert(0, kinds.NAMESPACE.new(NAMESPACE))
        kubectl("create", "-f", "-", stdin={"apiVersion": "v1", "kind": "List", "items": items}, kubeconfig=kubeconfig)
        for kind in (self.kind, self.policies):
            eventually(lambda kind=kind: self.kube.snapshot(kind, None, labels="", fields="")[1])

    def clear(self):
        for resource in self.kube.find(self.kind):
            self.kube.delete(self.kind, resource)
            release = {"metadata": {"finalizers": None}}
            kubectl(
                "patch",
                f"{self.kind.plural}.{self.group}",
                name_of(resource),
                "--type=merge",
                "-p",
                json.dumps(release),
                check=False,
            )
        eventually(lambda: not self.kube.find(self.kind))
        self.kube.request("DELETE", self.policies.path())
        self.kube.request("DELETE", kinds.POD.path(NAMESPACE), query={"labelSelector": f"{self.group}/name"})
        for node in self.kube.find(kinds.NODE):
            if any(taint["key"] == self.group for taint in dig(node, "spec.taints", [])):
                kubectl("taint", "node", name_of(node), f"{self.group}-")
            types = [each["type"] for each in dig(node, "status.conditions", []) if self.group in each["type"]]
            if types:
                patch = {"status": {"conditions": [{"type": each, "$patch": "delete"} for each in types]}}
                path = f"{kinds.NODE.path(None, name_of(node))}/status"
                self.kube.request("PATCH", path, patch, content_type="application/strategic-merge-patch+json")
        eventually(lambda: not [self._clean(node) for node in self.kube.find(kinds.NODE) if self._marks(node)])

    def _marks(self, node):
        def ours(key):
            return key.startswith((self.group, "gpufleet.io/reset_", "lab.gpufleet.io/package-", "test.invalid"))

        marks = {
            part: dict.fromkeys(filter(ours, dig(node, f"metadata.{part}", {}))) for part in ("labels", "annotations")
        }
        return marks if any(marks.values()) else None

    def _clean(self, node):
        edit(self.kube, kinds.NODE, name_of(node), {"metadata": self._marks(node), "spec": {"unschedulable": None}})

    def run(self, name, **options):
        return self.modules.run("node_package", name=name, **{"timeout": 120, **options})

    def fail(self, name, **options):
        result = self.modules.attempt("node_package", name=name, **{"timeout": 120, **options})
        assert result.get("failed"), result
        return result

    def info(self, name):
        return self.modules.run("node_package_info", name=name)["resources"][0]

    def resource(self, name):
        return self.kube.get(self.kind, name)

    def node(self, name):
        return self.kube.get(kinds.NODE, name)

    def entries(self, name, node):
        return json.loads(annotations_of(self.node(node)).get(f"{self.group}/nodeState_{name}", "{}"))

    def steer(self, node, **annotations):
        steering = {f"lab.gpufleet.io/package-{key}": value for key, value in annotations.items()}
        edit(self.kube, kinds.NODE, node, {"metadata": {"annotations": steering}})

    def label(self, node, **labels):
        edit(self.kube, kinds.NODE, node, {"metadata": {"labels": {f"test.invalid/{k}": v for k, v in labels.items()}}})

    @contextlib.contextmanager
    def tainted(self, node, *keys, value="x"):
        taints = [{"key": key, "value": value, "effect": "NoSchedule"} for key in keys]
        edit(self.kube, kinds.NODE, node, {"spec": {"taints": taints}})
        try:
            yield
        finally:
            edit(self.kube, kinds.NODE, node, {"spec": {"taints": None}})

    def start_pod(self, namespace, name, node, **options):
        self.kube.create(kinds.POD, pod(name, namespace, nodeName=node, **options))
        return running(self.kube, name, namespace)

    @contextlib.contextmanager
    def history(self, name):
        """Gives a History that, after the block, has seen every change of a node in it."""
        since = self.kube.snapshot(kinds.NODE, None, labels="", fields="")[1]
        history = History(self.group, name)
        yield history
        self.label("cpu-01", end=since)
        for event in self.kube.watch(kinds.NODE, None, labels="", fields="", since=since, seconds=60):
            if dig(event, "object.metadata.labels", {}).get("test.invalid/end") == since:
                return
            history.add(event["object"])
        raise AssertionError("the watch ended early")


class History:
    def __init__(self, group, name):
        self._status, self._state = f"{group}/status_{name}", f"{group}/nodeState_{name}"
        self._busy = set()
        self.batches, self.cordoned, self.stages = [], set(), {}
        self.statuses, self.steps = set(), set()

    def add(self, node):
        """A batch lasts for as long as any node is cordoned or in progress."""
        name, is_cordoned = name_of(node), dig(node, "spec.unschedulable")
        self.cordoned |= {name} if is_cordoned else set()
        self.statuses.add(annotations_of(node).get(self._status))
        if is_cordoned or annotations_of(node).get(self._status) == "in_progress":
            self.batches += [] if self._busy else [set()]
            self._busy.add(name)
            self.batches[-1].add(name)
        else:
            self._busy.discard(name)
        for entry in json.loads(annotations_of(node).get(self._state, "{}")).values():
            self.steps.add((entry["name"], entry["stage"], entry["state"]))
            stages = self.stages.setdefault(name, [])
            if entry["state"] == "in_progress" and stages[-1:] != [entry["stage"]]:
                stages.append(entry["stage"])

    @property
    def sizes(self):
        return [len(batch) for batch in self.batches]


@pytest.fixture(scope="module")
def installed(request, kube, modules):
    if is_real("nodewright") and getattr(request, "param", None) == "nodewright":
        pytest.skip("the real operator serves only the old group")
    site = Site(kube, modules, getattr(request, "param", "nodewright"))
    try:
        site.install()
        yield site
    finally:
        remove_all_traces(kube)


@pytest.fixture
def site(installed):
    yield installed
    installed.clear()
