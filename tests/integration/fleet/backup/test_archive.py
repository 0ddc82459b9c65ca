"""Writing, opening and pruning backups on a real S3 server, without a cluster."""

import gzip
import hashlib
import io
import json
import os
import socket
import threading
import tracemalloc
import uuid
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pyrage
import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.stored import Damaged
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.backup import layout
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.backup.archive import Misplaced, WrongPassphrase
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.backup.pruning import prune
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.backup.sealing import Keyring
from lab.pki import Authority
from tests.support.backups import archive_of
from tests.support.s3 import PASSPHRASE

SNAPSHOT = gzip.compress(b"the tenant's Secrets", compresslevel=0)
STATE = {"certs": {"ca.key": "the private key"}}


@pytest.fixture(scope="module")
def archive(s3):
    with archive_of(s3.variables()) as archive:
        yield archive


@pytest.fixture(scope="module")
def key(archive):
    return archive.keyring.new_key()


@pytest.fixture(scope="module")
def other_keyring():
    return Keyring("quite another passphrase")


@pytest.fixture
def host():
    return str(uuid.uuid4())


@pytest.fixture
def write(archive, key, host):
    def write(day, *, tenant="nlp", host=host, instance="first", snapshot=None, keyring=None):
        place = layout.Place(host, tenant, f"202611{day:02}-020000")
        to, sealed_with = (replace(archive, keyring=keyring), keyring.new_key()) if keyring else (archive, key)
        return to.write(place, sealed_with, {"instance": instance}, STATE, snapshot or iter([SNAPSHOT]))

    return write


def test_the_store_holds_only_age_files_and_a_manifest_with_their_checksums(s3, archive, write, host):
    url = write(1).url
    files = {each.rpartition("/")[2]: s3.read(each) for each in s3.urls(url)}
    assert sorted(files) == sorted(layout.FILES)
    assert not any(secret in content for content in files.values() for secret in (b"Secrets", b"private key"))
    parts = json.loads(files[layout.MANIFEST])["parts"]
    assert {name: part["sha256"] for name, part in parts.items()} == {
        name: hashlib.sha256(files[name]).hexdigest() for name in (layout.STATE, layout.SNAPSHOT)
    }
    identity = pyrage.passphrase.decrypt(files[layout.KEY], PASSPHRASE).decode().strip()
    assert pyrage.decrypt(files[layout.SNAPSHOT], [pyrage.x25519.Identity.from_str(identity)]) == SNAPSHOT

    backup = archive.open(archive.place_at(f"{url}/"))
    assert archive.find("nlp", host) == [backup.place]
    assert backup.place in archive.find()
    with backup.snapshot() as file:
        assert (backup.state(), file.read()) == (STATE, SNAPSHOT)


def test_a_large_snapshot_is_streamed(write):
    def chunks():
        with gzip.GzipFile(fileobj=(buffer := io.BytesIO()), mode="wb", compresslevel=0) as packer:
            for _ in range(100):
                packer.write(megabyte)
                yield buffer.getvalue()
                buffer.seek(0)
                buffer.truncate()
        yield buffer.getvalue()

    megabyte = os.urandom(2**20)
    tracemalloc.start()
    try:
        backup = write(1, snapshot=chunks())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert backup.size > 100 * 2**20
    assert peak < 45 * 2**20


@pytest.mark.parametrize("name", layout.FILES[1:])
@pytest.mark.parametrize("harm", ["flipped", "cut", "lost", "swapped"])
def test_damage_to_any_file_is_found(s3, archive, write, name, harm):
    backup, other = write(1), write(2)
    url, content = f"{backup.url}/{name}", s3.read(f"{backup.url}/{name}")
    flipped = (
        content.replace(b"first", b"other") if name == layout.MANIFEST else content[:-1] + bytes([content[-1] ^ 1])
    )
    harmed = {"flipped": flipped, "cut": content[:-20], "swapped": s3.read(f"{other.url}/{name}")}
    s3.write(url, harmed[harm]) if harm in harmed else s3.delete(url)
    with pytest.raises((Damaged, Misplaced), match=backup.place.stamp):
        archive.open(backup.place).verify()


def test_another_tenants_backup_is_refused_in_this_ones_folder(s3, archive, write):
    theirs = write(1, tenant="vision")
    place = replace(theirs.place, tenant="nlp")
    s3.copy(theirs.url, archive.url(place))
    with pytest.raises(Misplaced, match="tenants/vision"):
        archive.open(place)


def broken_off():
    yield SNAPSHOT[:9]
    raise Failure("the pod has gone")


@pytest.mark.parametrize(
    ("chunks", "cause"),
    [(broken_off, "the pod has gone"), (lambda: iter([SNAPSHOT[:-3]]), "no whole gzip"), (lambda: iter([]), "gzip")],
)
def test_a_snapshot_that_is_cut_short_gets_no_manifest(archive, write, host, chunks, cause):
    with pytest.raises(Failure, match=cause):
        write(1, snapshot=chunks())
    assert archive.find("nlp", host) == []


def test_what_the_store_does_not_give_back_gets_no_manifest(archive, write, host, monkeypatch):
    put = archive.bucket.put
    monkeypatch.setattr(archive.bucket, "put", lambda key, data: put(key, data[:-1] if "snapshot" in key else data))
    with pytest.raises(Damaged, match=layout.SNAPSHOT):
        write(1)
    assert archive.find("nlp", host) == []


def days_after_pruning(archive, host, keep, run=None):
    prune(archive, run or Run(), archive.files("nlp", host), "first", keep)
    return [int(place.stamp[6:8]) for place in archive.files("nlp", host)]


def test_pruning_keeps_good_backups_and_all_that_is_not_ours(s3, archive, write, host):
    write(1, instance="offboarded")
    backups = {day: write(day) for day in range(2, 9)}
    s3.write(f"{backups[3].url}/{layout.MANIFEST}", b"{}")
    s3.delete(f"{backups[7].url}/{layout.SNAPSHOT}")
    s3.delete(f"{backups[8].url}/{layout.MANIFEST}")
    foreign = [f"{backups[2].url}/notes.txt", f"{backups[2].url}.old/{layout.KEY}"]
    for url in foreign:
        s3.write(url, b"not ours")
    others = [write(1, tenant="nlp-2"), write(1, host=str(uuid.uuid4()))]

    plan = Run(check_mode=True)
    assert days_after_pruning(archive, host, 3, plan) == [1, 2, 3, 4, 5, 6, 7, 8]
    assert [(change.subject.name, change.destroys) for change in plan.changes] == [
        (backups[day].url, True) for day in (4, 2)
    ]
    # The backup that was just made is the third. That of the 7th is incomplete, and so is none of them.
    assert days_after_pruning(archive, host, 3) == [1, 3, 5, 6, 7]
    assert days_after_pruning(archive, host, 1) == [1, 3]
    assert [s3.read(url) for url in foreign] == [b"not ours"] * 2
    for backup in others:
        backup.verify()


def test_backups_of_another_passphrase_are_neither_opened_nor_pruned_nor_counted(archive, write, host, other_keyring):
    write(1)
    theirs, run = write(2, keyring=other_keyring), Run()
    with pytest.raises(WrongPassphrase, match="backup_passphrase does not open"):
        archive.open(theirs.place)
    assert days_after_pruning(archive, host, 2) == [1, 2]
    assert days_after_pruning(archive, host, 1, run) == [2]
    assert "1 backup that this passphrase and release cannot verify" in run.warnings[0]


@pytest.mark.parametrize(
    ("url", "options", "fix"),
    [
        ("s3://absent/x", {}, "create the bucket"),
        ("s3://backups", {"secret_access_key": "mistaken"}, "correct secret_access_key"),
        ("s3://backups", {"access_key_id": "mistaken"}, "correct access_key_id"),
    ],
)
def test_a_store_that_refuses_is_explained(s3, url, options, fix):
    with archive_of(s3.variables(url=url, options=s3.options | options)) as archive, pytest.raises(Failure, match=fix):
        archive.find()


def test_this_machines_aws_settings_are_ignored(s3, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as decoy:
        elsewhere = f"http://127.0.0.1:{decoy.getsockname()[1]}"
        settings = {"PROFILE": "absent", "DEFAULTS_MODE": "auto", "ACCESS_KEY_ID": "a", "SECRET_ACCESS_KEY": "b"}
        for name, value in (
            settings | dict.fromkeys(["ENDPOINT_URL", "EC2_METADATA_SERVICE_ENDPOINT"], elsewhere)
        ).items():
            monkeypatch.setenv(f"AWS_{name}", value)
        with archive_of(s3.variables()) as archive:
            assert archive.find() == []
        decoy.setblocking(False)
        with pytest.raises(BlockingIOError):
            decoy.accept()


class EmptyBucket(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"<ListBucketResult/>")


def test_a_store_with_a_private_authority_is_trusted_only_with_it(s3, monkeypatch):
    monkeypatch.setattr("botocore.endpoint.time.sleep", lambda _seconds: None)
    authority = Authority.create("store")
    with HTTPServer(("127.0.0.1", 0), EmptyBucket) as server:
        server.socket = authority.server_context("127.0.0.1").wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        options = s3.options | {"url": f"https://127.0.0.1:{server.server_port}"}
        try:
            with archive_of(s3.variables(options=options)) as archive, pytest.raises(Failure, match="as ca_cert"):
                archive.find()
            with archive_of(s3.variables(options=options | {"ca_cert": authority.cert})) as archive:
                assert archive.find() == []
        finally:
            server.shutdown()
