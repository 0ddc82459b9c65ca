import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._helm.leftovers import without_leftovers

WEB, NAMED, METRICS = {"port": 80}, {"port": 80, "name": "web"}, {"port": 9090, "name": "metrics"}


@pytest.mark.parametrize(
    ("live", "failed", "wanted", "expected"),
    [
        ({"class": "standard"}, {"class": "fast"}, {}, {"class": "standard"}),
        ({"hard": {"cpu": "1", "pods": "5"}}, {"hard": {"cpu": "1000m"}}, {"hard": {}}, {"hard": {"pods": "5"}}),
        ({"ports": [NAMED, METRICS]}, {"ports": [NAMED, METRICS]}, {"ports": [WEB]}, {"ports": [WEB]}),
        ({"labels": {"a": "1", "theirs": "1"}}, {"labels": {"a": "1"}}, {}, {"labels": {"theirs": "1"}}),
    ],
    ids=["never applied", "respelt by the server", "a port that was named", "another's label"],
)
def test_only_what_the_failed_revision_put_there_goes(live, failed, wanted, expected):
    assert without_leftovers(live, failed, wanted) == expected
