"""Writes gangs to the host as a tenant's syncer does, and reads what KAI makes of them."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import dig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.kinds import EVENT, NODE, POD, Kind
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import annotations_of, name_of
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.kai.queue import POD_GROUP
from lab.layout import PACKAGE
from tests.support.cluster import edit, existing, kubectl, pod
from tests.support.running import eventually

GANG, SIZE = "gpufleet.io/gang", "gpufleet.io/gang-size"
RACK = "example.com/rack"
RACKS = {f"gpu-0{number}": rack for number, rack in enumerate("abcabcbc", 1)}
"""Rack a has two nodes, and b and c three. Neighbours by name never share one."""
ONE_RACK = {"kai.scheduler/topology": "racks", "kai.scheduler/topology-required-placement": RACK}
RATHER_ONE_RACK = {"kai.scheduler/topology": "racks", "kai.scheduler/topology-preferred-placement": RACK}


def member(name="probe", gang="ddp", size=2, gpus=1, *, annotations=None, **options):
    """A pod that says nothing of KAI or a queue."""
    resources = {"requests": {"cpu": "100m"}, "limits": {"nvidia.com/gpu": str(gpus)} if gpus else {}}
    notes = {GANG: gang, SIZE: str(size), **(annotations or {})}
    notes = {key: value for key, value in notes.items() if value is not None}
    return pod(name, annotations=notes, container={"resources": resources}, **options)


class Gangs:
    """One tenant's gangs on the host."""

    def __init__(self, kube, syncer):
        self._kube, self.syncer, self.namespace = kube, syncer, syncer.namespace

    def add(self, *arguments, **options):
        return name_of(self.syncer.client.create(POD, self.syncer.place(member(*arguments, **options))))

    def submit(self, prefix, size, gpus, gang=None, **options):
        """Create a whole gang at once, and return its pods' names."""

        def add(number):
            return self.add(f"{prefix}-{number}", gang or prefix, size, gpus, **options)

        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(add, range(size)))

    def pods(self):
        return {name_of(each): each for each in self._kube.find(POD, self.namespace, labels="kai.scheduler/queue")}

    def nodes(self, names):
        """The nodes of those of the pods that have one."""
        return [each["spec"]["nodeName"] for name, each in self.pods().items() if name in names and _node(each)]

    def running(self, names):
        """The pods' nodes, once they all run."""

        def phases():
            return [dig(each, "status.phase") for name, each in self.pods().items() if name in names]

        eventually(lambda: phases() == ["Running"] * len(names))
        return self.nodes(names)

    def group(self, name):
        """The pod's PodGroup, once it has joined one."""
        joined = eventually(lambda: annotations_of(self._kube.get(POD, name, self.namespace)).get("pod-group-name"))
        return self._kube.get(POD_GROUP, joined, self.namespace)

    def why_waiting(self, names):
        def reasons():
            conditions = dig(self.group(names[0]), "status.schedulingConditions", [])
            return [each["reason"] for entry in conditions for each in entry["reasons"]]

        reason = eventually(reasons)[-1]
        assert self.nodes(names) == []
        return reason

    def why_left_out(self, name):
        fields = f"involvedObject.name={name},reason=PodGrouperWarning"

        def denials():
            events = self._kube.find(EVENT, self.namespace, fields=fields)
            return [each["message"] for each in events if "denied request" in each["message"]]

        return eventually(denials)[0]

    def let_kai_look(self, *names):
        """Wait until the scheduler has had the chance to place these pods, by running one that is younger."""
        for name in names:
            self.group(name)
        marker = pod("marker", labels={"kai.scheduler/queue": self.namespace[7:]}, schedulerName="kai-scheduler")
        self.syncer.client.create(POD, self.syncer.place(marker))
        self.running(["marker"])
        self.delete("marker")

    def finish(self, *names):
        for name in names:
            path, status = f"{POD.path(self.namespace, name)}/status", {"status": {"phase": "Succeeded"}}
            self._kube.request("PATCH", path, status, content_type="application/merge-patch+json")

    def delete(self, *names):
        for name, each in self.pods().items():
            if name in names:
                self.syncer.client.delete(POD, each)
        eventually(lambda: self.pods().keys().isdisjoint(names))

    def clear(self):
        self._kube.request("DELETE", POD.path(self.namespace), query={"labelSelector": "kai.scheduler/queue"})
        eventually(lambda: not self.pods() and not self._kube.find(POD_GROUP, self.namespace))


def _node(each):
    return each["spec"].get("nodeName")


@contextlib.contextmanager
def racks(kube):
    """The topology `racks`, with its labels on the nodes."""
    kind = Kind("kai.scheduler/v1alpha1", "Topology", "topologies", namespaced=False)
    levels = [{"nodeLabel": RACK}, {"nodeLabel": "kubernetes.io/hostname"}]
    with contextlib.ExitStack() as exits:
        # The stand-in schedules without KAI's chart, which has the CRD.
        if not kubectl("get", "crd/topologies.kai.scheduler", "--ignore-not-found").stdout:
            crd = f"--filename={PACKAGE}/charts/kai-scheduler/crds/kai.scheduler_topologies.yaml"
            kubectl("create", crd)
            exits.callback(kubectl, "delete", crd)
            kubectl("wait", "--for=condition=Established", crd)
        exits.callback(kubectl, "label", "nodes", "--all", f"{RACK}-")
        for node, rack in RACKS.items():
            edit(kube, NODE, node, {"metadata": {"labels": {RACK: rack}}})
        yield exits.enter_context(existing(kube, kind, kind.new("racks", spec={"levels": levels})))
