"""Internal: the backup_* variables."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..._core.data import Object
from ..._core.errors import Failure
from ..._core.input import mapping, text, verbatim, whole_number
from ..._core.operation import check_libraries
from ..._core.run import Run
from ..._systems.s3.address import Address, read_address
from ..declared import playbook_variables

PREFIX = "backup_"
SETTINGS: Object = {
    "url": (text, ""),
    "options": (mapping, {}),
    "passphrase": (verbatim, ""),
    "keep": (whole_number, 14),
    "parallel": (whole_number, 4),
}
_LIBRARIES = ("botocore", "pyrage")
_SHORTEST_PASSPHRASE = 16
_MOST_PARALLEL = 32


@dataclass(frozen=True)
class BackupSettings:
    address: Address
    passphrase: str = field(repr=False)
    keep: int
    parallel: int


def read_backup_settings(params: Object, run: Run) -> BackupSettings:
    settings = backup_settings_if_any(params, run)
    if not settings:
        raise Failure("backup_url is not set", "set it to s3://BUCKET/FOLDER, with the keys in backup_options.")
    return settings


def backup_settings_if_any(params: Object, run: Run) -> BackupSettings | None:
    given = playbook_variables(PREFIX, SETTINGS, params, is_shared=True)
    # A file or a vaulted value often ends with a line break, which the same passphrase lacks when it is typed.
    passphrase = given["passphrase"].strip()
    run.conceal(passphrase)
    if not given["url"]:
        return None
    address = read_address(run, "backup", given["url"], given["options"])
    if len(passphrase) < _SHORTEST_PASSPHRASE:
        raise Failure(
            f"backup_passphrase {f'has under {_SHORTEST_PASSPHRASE} characters' if passphrase else 'is not set'}",
            "make one with `openssl rand -base64 24`, and keep a copy outside the cluster.",
        )
    if not given["keep"]:
        raise Failure("backup_keep is 0", "write how many backups of each tenant to keep, 1 or more.")
    if not 1 <= given["parallel"] <= _MOST_PARALLEL:
        raise Failure(f"backup_parallel is {given['parallel']}", f"write a number from 1 to {_MOST_PARALLEL}.")
    check_libraries(_LIBRARIES)
    return BackupSettings(address, passphrase, given["keep"], given["parallel"])
