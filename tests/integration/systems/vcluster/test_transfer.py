"""Snapshots that leave and enter a control plane through the host's API server."""

import io
import os
import tarfile

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Deadline, Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._helm.release import find_release
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.execute import CommandError
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.vcluster import transfer
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.vcluster.maintenance import maintenance_pod
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.vcluster.workload import (
    resume,
    stop_control_plane,
)
from tests.support.cluster import pod, ready_for_pods, running


def keys(snapshot):
    with tarfile.open(fileobj=io.BytesIO(snapshot)) as archive:
        return set(archive.getnames())


@pytest.mark.soak
def test_a_snapshot_is_taken_running_or_stopped_and_loaded_again(kube, name, tenants):
    namespace, deadline = f"tenant-{name}", Deadline(240)
    tenants.onboard(name, started=True)
    release = find_release(kube, name, namespace)
    with tenants.inside(name) as inside:
        ready_for_pods(inside, "default")
        inside.create(kinds.POD, pod("early"))
        running(inside, "early", "default")
        first = b"".join(transfer.download_snapshot(kube, Run(), release, deadline))
        inside.create(kinds.CONFIG_MAP, kinds.CONFIG_MAP.new("late", "default"))

    server, large = transfer.running_server(kube, name, namespace, deadline), os.urandom(3 * 2**20)
    server.write("/data/large", large)
    assert b"".join(server.read("/data/large")) == large
    server.remove("/data/large")
    assert not server.has("/data/large")
    with pytest.raises(CommandError, match="No such file"):
        list(server.read("/data/large"))

    stop_control_plane(kube, Run(), name, namespace, deadline)
    second = b"".join(transfer.download_snapshot(kube, Run(), release, deadline))
    assert "/registry/pods/default/early" in keys(first)
    assert "/registry/configmaps/default/late" in keys(second) - keys(first)
    with maintenance_pod(kube, name, namespace, deadline) as container:
        transfer.load_snapshot(container, first)
    kube.request("DELETE", kinds.POD.path(namespace))
    resume(kube, Run(), name, namespace)
    tenants.onboard(name, started=True)
    with tenants.inside(name) as inside:
        running(inside, "early", "default")
        assert inside.get(kinds.CONFIG_MAP, "late", "default") is None
