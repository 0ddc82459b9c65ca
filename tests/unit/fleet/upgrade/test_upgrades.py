from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import nest
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.upgrade.batches import plan_batches, roll_out
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.upgrade.mark import Versions
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.upgrade.plan import Plan, check_versions
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.vcluster import oidc
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.vcluster.request import minor_version
from tests.support.declared import upgrade_settings

FLEET = [f"t{number:02}" for number in range(40)]


def test_batches_double_up_to_the_largest():
    assert list(map(len, plan_batches(FLEET, [], 8))) == [1, 2, 4, 8, 8, 8, 8, 1]
    assert plan_batches(["a", "b", "c"], ["c"], 1) == [["c"], ["a"], ["b"]]
    assert plan_batches([], ["c"], 8) == []


def test_a_canary_with_nothing_to_upgrade_vouches_for_nobody():
    assert plan_batches(["a", "b", "c"], ["pinned"], 8) == [["pinned", "a"], ["b", "c"]]


def test_nor_does_one_that_went_back_to_its_old_version():
    assert plan_batches(["a", "b", "c"], ["a"], 8, given_up=["a"]) == [["a", "b"], ["c"]]
    assert plan_batches(["a"], ["a"], 8, given_up=["a"]) == [["a"]]


@pytest.mark.parametrize(("installed", "wanted"), [("v1.32.4", "v1.33.1"), ("v1.33.1", "v1.34.0")])
def test_an_upgrade_gives_the_login_settings_that_onboarding_would(installed, wanted):
    def values(version):
        login = oidc.helm_values("acme", minor_version(version))
        login["controlPlane.distro.k8s.apiServer.extraArgs"].append("--v=2")
        return nest({**login, "controlPlane.distro.k8s.image.tag": version})

    release = SimpleNamespace(values=values(installed))
    plan = Plan(None, release, Versions("0.36.1", installed), Versions("0.36.1", wanted), False, None)
    assert plan.values == values(wanted)


@given(st.sets(st.sampled_from(FLEET), max_size=6), st.integers(0, 4), st.integers(1, 16))
def test_no_batch_starts_after_a_failed_canary_or_over_the_budget(broken, budget, largest):
    batches, touched = plan_batches(FLEET, [], largest), []
    stopped = roll_out(batches, lambda name: touched.append(name) or name not in broken, budget, 1)
    started = [batch for batch in batches if batch[0] in touched]
    assert touched == [name for batch in started for name in batch]
    if FLEET[0] in broken:
        assert touched == FLEET[:1]
    assert len(broken.intersection(touched) - set(started[-1])) <= budget
    assert bool(stopped) == (FLEET[0] in broken or len(broken) > budget)
    assert stopped or touched == FLEET


@pytest.mark.parametrize(
    ("last_good", "installed", "wanted", "complaint"),
    [
        ("0.36.1", "0.36.1", "0.37.0", None),
        ("0.36.9", "0.36.9", "0.36.10", None),
        ("0.37.0-rc.1", "0.37.0-rc.1", "0.37.0", None),
        ("0.36.1", "0.36.3", "0.36.1", None),
        ("0.36.1", "0.36.1", "0.36.0", "cannot go back"),
        ("0.37.0", "0.37.0", "0.37.0-rc.1", "cannot go back"),
        ("0.36.1", "0.37.0", "0.36.1", "cannot go back"),
        ("0.35.3", "0.35.3", "0.37.0", "one minor version"),
        ("0.35.3", "0.36.1", "0.37.0", "one minor version"),
    ],
)
def test_steps_count_from_the_last_version_that_passed_its_gate(last_good, installed, wanted, complaint):
    versions = [Versions(chart, "v1.36.0") for chart in (last_good, installed, wanted)]
    if complaint:
        with pytest.raises(Failure, match=complaint):
            check_versions(*versions)
    else:
        check_versions(*versions)


def test_a_surveys_answers_mean_what_typed_values_do():
    typed = upgrade_settings(canaries=["a", "b"], max_batch=4, failure_budget=2, soak_seconds=0)
    assert (
        upgrade_settings(canaries=" a, b\n", max_batch="4", failure_budget=" 2", soak_seconds="0", snapshot_url="")
        == typed
    )
    assert upgrade_settings(max_batch="", failure_budget=None) == upgrade_settings()
    assert upgrade_settings(failure_budget="10 %").failure_budget.of(39) == 3


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"canary": "a"}, "upgrade_canaries"),
        ({"max_batch": 0}, "from 1 to 64"),
        ({"failure_budget": "101%"}, "such as 10%"),
        ({"failure_budget": -1}, "such as 10%"),
        ({"snapshot_url": "/backups"}, "s3://BUCKET/FOLDER"),
        ({"snapshot_options": {"access_key_id": "id"}}, "set upgrade_snapshot_url too"),
        ({"snapshot_url": "s3://b/f?secret-access-key=abc"}, "go in upgrade_snapshot_options"),
        ({"snapshot_url": "s3://b/f", "snapshot_options": {"password": "abc"}}, "password"),
    ],
)
def test_bad_settings_are_refused(given, complaint):
    with pytest.raises(Failure, match=complaint) as caught:
        upgrade_settings(**given)
    assert "abc" not in str(caught.value)


def test_stores_get_vclusters_own_option_names():
    def located(url, /, **options):
        return upgrade_settings(snapshot_url=url, snapshot_options=options).snapshots.locate("nlp", "1")

    s3 = {"bucket": "b", "key": "f/nlp-1.tar.gz", "access-key-id": "k", "force-path-style": True}
    assert located("s3://b/f/", access_key_id="k", force_path_style="yes") == (
        "s3://b/f/nlp-1.tar.gz",
        {"type": "s3", "s3": s3},
    )
    elsewhere = [located("s3://b/f", url="https://s3.invalid", region=given)[1]["s3"] for given in (None, "eu")]
    assert [each["region"] for each in elsewhere] == ["us-east-1", "eu"]
    assert located("oci://r.invalid:5000/f")[1] == {"type": "oci", "oci": {"repository": "r.invalid:5000/f/nlp:1"}}
    assert located("container:///data")[1] == {"type": "container", "container": {"path": "/data/nlp-1.tar.gz"}}
