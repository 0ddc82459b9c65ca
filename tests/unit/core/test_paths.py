from pathlib import Path

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.files import expand_home
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.input import certificates


def test_a_tilde_means_what_it_does_in_a_shell(monkeypatch):
    monkeypatch.setenv("HOME", "/home/operator")
    assert expand_home("~/plans") == Path("/home/operator/plans")
    assert expand_home("~no-such-user/plans") == Path("~no-such-user/plans")


def test_a_file_of_an_unknown_user_is_refused_by_its_variable():
    with pytest.raises(Failure, match="ca_cert"):
        certificates("ca_cert", "~no-such-user/ca.crt")
