"""A backup that one release wrote opens in every later one, and so do the cluster's notes of it."""

import base64
import gzip
import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.stored import Damaged, Newer
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.backup.archive import Archive
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.backup.layout import by_place
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.backup.sealing import Keyring
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.backups import LAST_BACKUPS
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.rotations import ROTATIONS

SAMPLE = json.loads((Path(__file__).with_name("format-1") / "backup.json").read_text())


def test_a_backup():
    files = {key: base64.b64decode(content) for key, content in SAMPLE["files"].items()}
    bucket = SimpleNamespace(chunks=lambda key: iter([files[key]]), address=SimpleNamespace(url=str))
    [place] = by_place(dict.fromkeys(files, 0))
    backup = Archive(bucket, Keyring("the sample's passphrase")).open(place)
    assert (place.tenant, backup.manifest["revoked"], backup.manifest["versions"]["chart"]) == (
        "acme",
        ["a1"],
        "0.36.1",
    )
    assert backup.state()["certs"] == {"ca.crt": "c2FtcGxl"}
    with backup.snapshot() as file:
        assert gzip.decompress(file.read()) == b"sample"


def test_the_notes_of_backups_and_rotations():
    last, rotation = LAST_BACKUPS.parse(SAMPLE["backups"]), ROTATIONS.parse(SAMPLE["rotations"])["acme"]
    assert (last[""].url, last["acme"].time, last["acme"].authority) == (
        "s3://backups/site",
        "2026-11-02T02:00:00Z",
        "b2",
    )
    assert (rotation.revoked, rotation.unfinished) == (["a1"], "9c1d")


@pytest.mark.parametrize(
    ("edit", "verdict"),
    [({"format": "99"}, Newer), ({"site": '{"later": 1}'}, Newer), ({"site": '{"revoked": "a1"}'}, Damaged)],
)
def test_a_newer_note_is_told_from_a_damaged_one(edit, verdict):
    with pytest.raises(verdict, match="rotations"):
        ROTATIONS.parse({"data": SAMPLE["rotations"]["data"] | edit})
