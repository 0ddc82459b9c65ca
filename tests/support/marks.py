"""Marks for the tests that cannot run against vCluster's open-source server."""

import pytest

licensed = pytest.mark.stand_in("vcluster", reason="it starts a cluster with a licensed feature")
with_a_provider = pytest.mark.stand_in("vcluster", reason="a real pod cannot reach the login provider")
