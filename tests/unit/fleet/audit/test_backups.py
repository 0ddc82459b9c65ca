from datetime import UTC, datetime

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.audit.backups import judge_backup
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.backups import LastBackup
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.rotations import Rotation

NOW = datetime(2026, 11, 3, 4, tzinfo=UTC)
OLD, NEW = "2026-01-01T00:00:00Z", "2026-11-03T00:00:00Z"


@pytest.mark.parametrize(
    ("name", "last", "created", "status", "evidence"),
    [
        ("nlp", LastBackup("2026-11-02T02:00:00Z"), OLD, "pass", "was read back"),
        ("nlp", LastBackup("2026-11-02T01:59:59Z"), OLD, "fail", "more than 26 hours ago"),
        ("nlp", LastBackup(NEW, authority="leaked"), OLD, "fail", "keys that a rotation revoked"),
        ("nlp", None, OLD, "fail", "has no backup"),
        ("nlp", None, NEW, "not_checked", "no backup yet"),
        ("", None, NEW, "fail", "The site's state has no backup"),
    ],
)
def test_a_backup_must_be_recent_and_have_the_current_keys(name, last, created, status, evidence):
    result = judge_backup(name, last, {"creationTimestamp": created}, Rotation(["leaked"]), 26, NOW)
    assert (result.status, evidence in result.evidence) == (status, True)
