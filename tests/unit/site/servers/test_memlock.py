"""When containerd is restarted for its memlock limit. test_private_node.py shows the limit under real systemd."""

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.machine import files, memlock, system


class Systemd:
    """Reads drop-ins on a reload, and applies them on a restart."""

    def __init__(self):
        self.unit = {"ActiveState": "active", "KillMode": "process", "LimitMEMLOCK": "65536"}
        self.limit, self.restarts, self.is_overridden, self.is_broken = "65536", 0, False, False

    def __call__(self, verb, *_):
        if verb == "daemon-reload" and files.MEMLOCK_DROP_IN.exists() and not self.is_overridden:
            self.unit["LimitMEMLOCK"] = "infinity"
        if verb == "restart":
            if self.is_broken:
                raise Failure("systemctl restart ended with status 1.")
            self.limit, self.restarts = self.unit["LimitMEMLOCK"].replace("infinity", "unlimited"), self.restarts + 1
        return "\n".join(f"{key}={value}" for key, value in self.unit.items())


@pytest.fixture
def systemd(tmp_path, monkeypatch):
    systemd = Systemd()
    for name in ("MEMLOCK_DROP_IN", "MEMLOCK_PENDING"):
        monkeypatch.setattr(files, name, tmp_path / name)
    monkeypatch.setattr(system, "systemctl", systemd)
    monkeypatch.setattr(system, "journal", lambda _: "bad config.toml")
    monkeypatch.setattr(memlock, "_limit_in_force", lambda: systemd.limit)
    return systemd


def ensure(check_mode=False):
    memlock.ensure_memlock(run := Run(check_mode=check_mode))
    return [change.disrupts for change in run.changes], " ".join(run.warnings)


def test_the_plan_shows_the_one_restart(systemd):
    systemd.unit["RequiredBy"] = "kubelet.service"
    assert (ensure(check_mode=True), systemd.restarts) == (([False, True], ""), 0)
    assert [ensure(), ensure()] == [([False, True], ""), ([], "")]
    assert (systemd.limit, systemd.restarts) == ("unlimited", 1)


@pytest.mark.parametrize("limit", [None, "unlimited"], ids=["not installed", "already lifted"])
def test_there_is_no_needless_restart(systemd, limit):
    systemd.limit = limit
    assert (ensure(), systemd.restarts) == (([False], ""), 0)


def test_another_service_is_not_stopped(systemd):
    systemd.unit["RequiredBy"] = "docker.service kubelet.service"
    for check_mode in (True, False, False):
        assert "would stop docker.service too" in ensure(check_mode)[1]
    assert systemd.restarts == 0


def test_a_later_drop_in_is_reported_and_the_restart_waits_for_its_removal(systemd):
    systemd.is_overridden = True
    assert ("a later drop-in" in ensure()[1], systemd.restarts) == (True, 0)
    systemd.is_overridden = False
    assert (ensure(), systemd.limit) == (([True], ""), "unlimited")


def test_a_failed_restart_shows_the_log_and_is_tried_again(systemd):
    systemd.is_broken = True
    with pytest.raises(Failure, match=r"bad config\.toml"):
        ensure()
    systemd.is_broken = False
    assert ensure() == ([True], "")
