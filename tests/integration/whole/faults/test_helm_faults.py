"""Helm 3 and Helm 4 under a fault at each of their requests, and stopped at each of their writes."""

import itertools
import random
import threading

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Deadline, Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._helm.chart import Chart
from ansible_collections.gpufleet.tenancy.plugins.module_utils._helm.program import helm_for
from ansible_collections.gpufleet.tenancy.plugins.module_utils._helm.release import find_release
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.connection import connect
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import name_of
from lab.faults import Fault, before_api_server
from tests.support.cluster import scratch_namespace
from tests.support.faults.lanes import at_once
from tests.support.running import ROOT

pytestmark = pytest.mark.slow

TEMPLATE = """
{{- range $name, $text := .Values.maps }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $.Release.Name }}-{{ $name }}
  labels: {release: {{ $.Release.Name }} }
  annotations: { {{ if eq $name "kept" }}helm.sh/resource-policy: keep{{ end }} }
data: {text: {{ $text }} }
{{- end }}
"""
# What each step installs, and what exists after it.
STEPS = [
    ({"changed": "old", "dropped": "old", "kept": "old"}, {"changed": "old", "dropped": "old", "kept": "old"}),
    ({"changed": "new", "added": "new"}, {"changed": "new", "added": "new", "kept": "old"}),
    (None, {"kept": "old"}),
]
MISHAPS = ("refused", "reply lost", "stopped")


class Mishap:
    """Befalls Helm's request of this number. Only writes count for a stop, which is what a lost lock leads to."""

    def __init__(self, kind, number):
        self._kind, self._number, self._count = kind, number, itertools.count(1)
        self.request, self.is_over = None, threading.Event()

    def before(self, request):
        if "helm" in request.agent.lower() and (request.is_write or self._kind != "stopped"):
            self.request = request if next(self._count) == self._number else self.request
        return Fault.INTERNAL_ERROR if request is self.request and self._kind == "refused" else None

    def after(self, request, status):
        if request is not self.request:
            return None
        if self._kind == "stopped":
            self.is_over.wait(120)
        return Fault.DROP if request.is_write else Fault.CUT

    def check_lock(self):
        if self.request and self._kind == "stopped" and not self.is_over.is_set():
            raise Failure("stopped")


@pytest.fixture(params=["bin/helm", "helm4/bin/helm"], ids=["Helm 3", "Helm 4"])
def live(request, lab, kube, name, tmp_path):
    """Installs, upgrades and uninstalls, each under the mishap. Says whether any got as far as that request."""
    (tmp_path / "chart/templates").mkdir(parents=True)
    (tmp_path / "chart/Chart.yaml").write_text("{apiVersion: v2, name: maps, version: 1.0.0}")
    (tmp_path / "chart/templates/maps.yaml").write_text(TEMPLATE)

    def take(helm, release, maps):
        if maps:
            helm.install(release, name, Chart(path=str(tmp_path / "chart")), {"maps": maps}, Deadline(300))
        else:
            helm.uninstall(release, name, Deadline(300))

    def live(kind, number):
        release, was_hit = f"{kind.replace(' ', '-')}-{number}", False
        with (
            before_api_server(lab, tmp_path) as proxy,
            connect(proxy.options, Run()) as own,
            helm_for(own, str(ROOT / ".tools" / request.param)) as helm,
        ):
            for maps, wanted in STEPS:
                mishap = Mishap(kind, number)
                proxy.before, proxy.after, own.before_write = mishap.before, mishap.after, mishap.check_lock
                try:
                    if kind == "stopped":
                        stop_and_rerun(mishap, lambda maps=maps: take(helm, release, maps))
                    else:
                        take(helm, release, maps)
                    found = kube.find(kinds.CONFIG_MAP, name, labels=f"release={release}")
                    assert {name_of(each).removeprefix(f"{release}-"): each["data"]["text"] for each in found} == wanted
                    record = find_release(kube, release, name)
                    assert (record and record.status) == (maps and "deployed")
                except (AssertionError, Failure) as error:
                    error.add_note(f"{kind} at {mishap.request}, on the way to {maps}")
                    raise
                was_hit |= bool(mishap.request)
        return was_hit

    with scratch_namespace(kube, name):
        yield live


def stop_and_rerun(mishap, step):
    try:
        step()
    except Failure as failure:
        if str(failure) != "stopped":
            raise
        mishap.is_over.set()
        step()
    else:
        assert mishap.request is None


def test_a_seeded_sample_of_mishaps(live):
    chosen = random.Random(1)
    assert all(at_once(lambda case: live(*case), [(kind, chosen.randint(1, 6)) for kind in MISHAPS]))


@pytest.mark.soak
@pytest.mark.parametrize("kind", MISHAPS)
def test_a_mishap_at_every_request(live, kind):
    for first in itertools.count(1, 4):
        hits = at_once(lambda number: live(kind, number), range(first, first + 4))
        assert first > 1 or all(hits)
        if not all(hits):
            break
