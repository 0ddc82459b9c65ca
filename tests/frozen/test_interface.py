"""A playbook or inventory that worked with one release works with every later one."""

from tests.frozen.interface import lines, promised


def test_no_public_name_is_removed_and_no_option_becomes_required():
    assert sorted(promised() - set(lines())) == []


def test_every_public_name_is_in_the_snapshot():
    assert sorted(set(lines()) - promised()) == [], "run: make interface"
