import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from tests.support.awx import inject
from tests.support.backups import backup_settings

KEYS = {"access_key_id": "the-key-id", "secret_access_key": "the-secret-key"}
GIVEN = {"backup_url": "s3://bucket/a/b", "backup_options": KEYS, "backup_passphrase": "the-long-enough-passphrase"}


@pytest.mark.parametrize(
    "typed",
    [
        {"backup_url": " s3://bucket/a/b/ "},
        {"backup_keep": "14", "backup_parallel": ""},
        {"backup_passphrase": "the-long-enough-passphrase\n"},
        {"backup_options": "{access_key_id: the-key-id, secret_access_key: the-secret-key}"},
        {"backup_retention_days": 3, "restore_from": "latest"},
    ],
)
def test_input_as_people_type_it_means_the_same(typed):
    assert backup_settings(GIVEN | typed) == backup_settings(GIVEN)


def test_the_awx_credential_with_blank_fields_means_the_same(tmp_path):
    fields = {"folder": GIVEN["backup_url"], "passphrase": GIVEN["backup_passphrase"], **KEYS}
    assert backup_settings(inject("gpufleet Backup", fields, tmp_path)[1]) == backup_settings(GIVEN)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"backup_url": ""}, "backup_url is not set"),
        ({"backup_url": "oci://registry/folder"}, "must be s3://BUCKET/FOLDER"),
        ({"backup_url": "s3://the-key-id:the-secret-key@bucket"}, "the keys go in backup_options"),
        ({"backup_url": "s3://bucket/../other"}, "must be s3://BUCKET/FOLDER"),
        ({"backup_options": {}}, "backup_options has no access_key_id"),
        ({"backup_options": KEYS | {"endpoint": "x"}}, "backup_options has no key endpoint"),
        ({"backup_options": KEYS | {"url": "https://a:the-secret-key@s3.example.com"}}, "is not a server's address"),
        ({"backup_options": KEYS | {"session_token": "a\nb"}}, "has a line break"),
        ({"backup_passphrase": " "}, "backup_passphrase is not set"),
        ({"backup_passphrase": "the-secret"}, "under 16 characters"),
        ({"backup_passphrase": 12345678901234567}, "put it in quotes"),
        ({"backup_keep": 0}, "1 or more"),
        ({"backup_kep": 3}, "Did you mean backup_keep?"),
        ({"backup_parallel": 33}, "from 1 to 32"),
    ],
)
def test_a_mistake_is_refused_without_quoting_a_secret(mistake, message):
    with pytest.raises(Failure) as refusal:
        backup_settings(GIVEN | mistake)
    assert message in str(refusal.value)
    assert "the-secret" not in str(refusal.value)


def test_secrets_are_concealed():
    settings = backup_settings(GIVEN, run := Run())
    assert run.secrets == {*KEYS.values(), GIVEN["backup_passphrase"]}
    assert "the-" not in repr(settings)
