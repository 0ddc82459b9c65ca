"""Marks for the tests that cannot run against upstream's own programs."""

import pytest

licensed = pytest.mark.stand_in("vcluster", reason="it starts a cluster with a licensed feature")
beyond_the_host = pytest.mark.stand_in(
    "kai", "gpu_operator", "nodewright", reason="the lab runs real operators only in its host cluster"
)
with_a_provider = pytest.mark.stand_in("vcluster", reason="a real pod cannot reach the login provider")
