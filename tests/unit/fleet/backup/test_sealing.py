"""age fits scrypt's work to one short trial, which a busy machine spoils."""

from types import SimpleNamespace

import pyrage
import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.backup.sealing import Keyring

HEADER = b"age-encryption.org/v1\n-> scrypt %s %d\n%s\n--- %s\n"


def locked(work_factor):
    return HEADER % (b"A" * 22, work_factor, b"A" * 43, b"A" * 43) + bytes(40)


def test_a_key_that_got_too_little_work_is_locked_again(monkeypatch):
    attempts = iter([locked(12), locked(18)])
    monkeypatch.setattr(pyrage, "passphrase", SimpleNamespace(encrypt=lambda *_: next(attempts)))
    assert Keyring("passphrase").new_key().locked == locked(18)


def test_a_key_that_is_refused_as_too_much_work_is_tried_again(monkeypatch):
    def decrypt(*_):
        if refusals:
            raise refusals.pop()
        return str(identity).encode()

    with pytest.raises(pyrage.DecryptError) as real:
        pyrage.passphrase.decrypt(locked(50), "passphrase")
    refusals, identity = [real.value], pyrage.x25519.Identity.generate()
    monkeypatch.setattr(pyrage, "passphrase", SimpleNamespace(decrypt=decrypt))
    assert str(Keyring("passphrase").unlock(locked(18)).identity) == str(identity)
