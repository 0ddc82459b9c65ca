"""Internal: list, read, write and delete the objects in one folder of a bucket."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import itertools
from collections.abc import Iterator
from functools import partial
from typing import IO, Any

from ..._core.data import Object, dig
from ..._core.errors import Failure
from ..._core.scratch import scratch_folder
from .address import Address

PART_BYTES = 8 * 2**20
_CHUNK_BYTES = 2**20
_CONNECTIONS = 64
_FIXES = {
    "NoSuchBucket": "create the bucket, or correct its name.",
    "InvalidAccessKeyId": "correct access_key_id.",
    "SignatureDoesNotMatch": "correct secret_access_key.",
    "AccessDenied": "let these keys list the bucket, and get, put and delete objects in this folder.",
    "RequestTimeTooSkewed": "set this machine's clock.",
}


class Missing(Failure):
    """The store has no such object."""


@contextlib.contextmanager
def open_bucket(address: Address) -> Iterator[Bucket]:
    """Connect with the address's own keys. No profile, file or metadata service of this machine is consulted."""
    # Imported here, since it takes a third of a second and most runs need no store.
    import botocore.config
    import botocore.session

    options = address.options
    is_path_style = bool(options["url"]) if options["force_path_style"] is None else options["force_path_style"]
    config = botocore.config.Config(
        connect_timeout=10,
        read_timeout=120,
        retries={"mode": "standard", "total_max_attempts": 4},
        max_pool_connections=_CONNECTIONS,
        signature_version="s3v4",
        s3={"addressing_style": "path" if is_path_style else "auto"},
        defaults_mode="standard",
        ignore_configured_endpoint_urls=True,
        # Many stores know only Content-MD5, which every write carries.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    unset = dict.fromkeys(("profile", "config_file", "credentials_file"), (None, None, None, None))
    session = botocore.session.Session(session_vars=unset)
    session.full_config.setdefault("profiles", {})
    with contextlib.ExitStack() as exits:
        authority = exits.enter_context(scratch_folder()) / "ca.crt" if options["ca_cert"] else None
        if authority:
            authority.write_text(options["ca_cert"])
        client = session.create_client(
            "s3",
            region_name=options["region"],
            endpoint_url=options["url"] or None,
            aws_access_key_id=options["access_key_id"],
            aws_secret_access_key=options["secret_access_key"],
            aws_session_token=options["session_token"] or None,
            verify=authority and str(authority),
            config=config,
        )
        yield Bucket(address, exits.enter_context(contextlib.closing(client)))


class Bucket:
    """A folder of a bucket. Keys are relative to it, and threads may share it."""

    def __init__(self, address: Address, client: Any) -> None:
        self.address, self._client = address, client

    def sizes(self, prefix: str) -> dict[str, int]:
        """Return the size of every object whose key starts with the prefix."""
        found = (each for page in self._pages(prefix) for each in page.get("Contents", []))
        return {each["Key"].removeprefix(self.address.folder): each["Size"] for each in found}

    def folders(self) -> list[str]:
        found = (each for page in self._pages("", Delimiter="/") for each in page.get("CommonPrefixes", []))
        return [each["Prefix"].removeprefix(self.address.folder).rstrip("/") for each in found]

    def chunks(self, key: str) -> Iterator[bytes]:
        with self._explained("read", key), contextlib.closing(self._call("get_object", key)["Body"]) as body:
            yield from body.iter_chunks(_CHUNK_BYTES)

    def put(self, key: str, content: bytes) -> None:
        with self._explained("write", key):
            self._call("put_object", key, **_checked(content), **self._encryption())

    def put_file(self, key: str, file: IO[bytes]) -> None:
        """Write an object of any size, part by part. It appears only once it is whole."""
        parts = iter(partial(file.read, PART_BYTES), b"")
        first = next(parts, b"")
        if len(first) < PART_BYTES:
            self.put(key, first)
            return
        with self._explained("write", key):
            upload = {"UploadId": self._call("create_multipart_upload", key, **self._encryption())["UploadId"]}
            try:
                sent = [
                    {"PartNumber": number, "ETag": self._send_part(key, upload, number, part)}
                    for number, part in enumerate(itertools.chain([first], parts), 1)
                ]
                self._call("complete_multipart_upload", key, **upload, MultipartUpload={"Parts": sent})
            except BaseException:
                with contextlib.suppress(Failure), self._explained("abort", key):
                    self._call("abort_multipart_upload", key, **upload)
                raise

    def delete(self, key: str) -> None:
        with self._explained("delete", key):
            self._call("delete_object", key)

    def _send_part(self, key: str, upload: Object, number: int, part: bytes) -> str:
        return str(self._call("upload_part", key, **upload, PartNumber=number, **_checked(part))["ETag"])

    def _pages(self, prefix: str, **options: str) -> Iterator[Object]:
        where = {"Bucket": self.address.bucket, "Prefix": self.address.folder + prefix}
        with self._explained("list", prefix):
            yield from self._client.get_paginator("list_objects_v2").paginate(**where, **options)

    def _call(self, operation: str, key: str, **options: Any) -> Any:
        return getattr(self._client, operation)(Bucket=self.address.bucket, Key=self.address.folder + key, **options)

    def _encryption(self) -> Object:
        kind, key = self.address.options["server_side_encryption"], self.address.options["kms_key_id"]
        given = {"ServerSideEncryption": "aws:kms" if key else kind.replace("aes", "AES"), "SSEKMSKeyId": key}
        return {name: value for name, value in given.items() if value}

    @contextlib.contextmanager
    def _explained(self, verb: str, key: str) -> Iterator[None]:
        from botocore.exceptions import BotoCoreError, ClientError, SSLError

        cannot = f"cannot {verb} {self.address.url(key)}"
        try:
            yield
        except ClientError as error:
            code, message = (str(dig(error.response, f"Error.{part}", "")).rstrip(".") for part in ("Code", "Message"))
            fix = _FIXES.get(code, "check the store, and the url and region of its options.")
            raise (Missing if code == "NoSuchKey" else Failure)(f"{cannot}: {message} ({code})", fix) from None
        except SSLError as error:
            raise Failure(f"{cannot}: {error}", "if the store has a private authority, give it as ca_cert.") from None
        except BotoCoreError as error:
            raise Failure(f"{cannot}: {error}", "check that this machine reaches the store.") from None


def _checked(content: bytes) -> Object:
    digest = hashlib.md5(content, usedforsecurity=False).digest()
    return {"Body": content, "ContentMD5": base64.b64encode(digest).decode()}
