from types import SimpleNamespace

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.vcluster.install import restarts_api


@pytest.mark.parametrize(
    ("version", "edit", "restarts"),
    [("0.36.1", {}, False), ("0.36.2", {}, True), ("0.36.1", {"vpn": {"enabled": True}}, True)],
)
def test_an_edit_of_auto_nodes_alone_restarts_no_api(version, edit, restarts):
    release = SimpleNamespace(values={"privateNodes": {"enabled": True}}, chart_version="0.36.1", status="deployed")
    values = {"privateNodes": {"enabled": True, "autoNodes": [{"provider": "metal"}], **edit}}
    assert restarts_api(release, version, values) is restarts
