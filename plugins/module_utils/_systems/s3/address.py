"""Internal: where a folder of an S3 store is, and the keys that open it."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from ..._core.data import Object
from ..._core.errors import Failure
from ..._core.input import certificates, matching, one_of, optional, record, switch, text
from ..._core.run import Run

_URL = re.compile(r"s3://(\w[-\w.]*)((?:/\w[-\w.]*)*)/?", re.ASCII)
_SERVER = re.compile(r"https?://(?:[-\w.]+|\[[0-9a-fA-F:]+\])(?::[0-9]{1,5})?(?:/[-\w./]*)?", re.ASCII)
_SECRETS = ("access_key_id", "secret_access_key", "session_token")


def _server(what: str, value: object) -> str:
    # The message does not quote it, since it may hold a password.
    if not _SERVER.fullmatch(url := text(what, value)):
        raise Failure(f"{what} is not a server's address", "write it like https://s3.example.com:9000.")
    return url.rstrip("/")


def _key(what: str, value: object) -> str:
    if not re.fullmatch(r"[ -~]*", key := text(what, value)):
        raise Failure(f"{what} has a line break or a character outside ASCII", "copy it again.")
    return key


_OPTIONS = record(
    {
        **dict.fromkeys(_SECRETS, optional(_key)),
        "url": optional(_server),
        "region": optional(matching(r"[a-zA-Z0-9]([-a-zA-Z0-9]{0,61}[a-zA-Z0-9])?", "eu-west-1"), "us-east-1"),
        "ca_cert": certificates,
        "force_path_style": optional(switch, None),
        "server_side_encryption": optional(one_of("aes256", "aws:kms")),
        "kms_key_id": optional(text),
    },
    required=("access_key_id", "secret_access_key"),
    complete=True,
)


@dataclass(frozen=True)
class Address:
    bucket: str
    folder: str
    """The start of every key. It is empty, or ends with a slash."""
    options: Object = field(repr=False)

    def url(self, key: str = "") -> str:
        return f"s3://{self.bucket}/{self.folder}{key}".rstrip("/")


def read_address(run: Run, what: str, url: str, options: Object) -> Address:
    """Build an Address from its URL and options. Messages call those variables `{what}_url` and `{what}_options`."""
    run.conceal(*(str(options.get(key) or "").strip() for key in _SECRETS))
    found = _URL.fullmatch(url)
    if not found:
        raise Failure(f"{what}_url must be s3://BUCKET/FOLDER", f"the server and the keys go in {what}_options.")
    return Address(found[1], f"{found[2]}/".lstrip("/"), _OPTIONS(f"{what}_options", options))
