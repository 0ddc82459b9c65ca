import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.machine.survey import os_release
from tests.support.running import Modules


@pytest.fixture
def modules():
    """These tests need no lab."""
    return Modules()


@pytest.fixture
def survey():
    """Makes the survey of a new Ubuntu server, with some facts changed."""

    def make(release='ID=ubuntu\nID_LIKE=debian\nVERSION_ID="24.04"', **changes):
        return {
            "os": os_release(release),
            "architecture": "x86_64",
            "has_systemd": True,
            "missing_programs": [],
            "listening_ports": [22],
            "free_gib": 500,
            "selinux_enforcing": False,
            "has_swap": False,
            "node_name": "gpu-1",
            "is_joined": False,
            "kubelet_ca": [],
            "has_join_script": False,
            "has_control_plane": False,
            "control_plane_ca": [],
            "is_serving": False,
            "record": {},
            **changes,
        }

    return make
