"""A playbook or inventory that worked with one release works with every later one."""

from tests.frozen.interface import lines, promised
from tests.support.running import ROOT, Playbooks


def test_no_public_name_is_removed_and_no_option_becomes_required():
    assert sorted(promised() - set(lines())) == []


def test_every_public_name_is_in_the_snapshot():
    assert sorted(set(lines()) - promised()) == [], "run: make interface"


def test_every_playbook_is_found_by_its_full_name(tmp_path):
    """A folder of the same name would hide it."""
    paths = [line.removeprefix("playbook playbooks/") for line in promised() if line.startswith("playbook playbooks/")]
    names = [f"gpufleet.tenancy.{path.removesuffix('.yml').replace('/', '.')}" for path in paths]
    assert "gpufleet.tenancy.site" in names
    collections = {"ANSIBLE_COLLECTIONS_PATH": str(ROOT / "collections")}
    Playbooks(tmp_path).run("--syntax-check", *names, env=collections, cwd=tmp_path).succeeded()
