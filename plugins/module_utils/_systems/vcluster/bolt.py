"""Internal: read the keys in etcd's own database file, which is what a snapshot of embedded etcd holds.

The file is a bbolt B+tree. Its bucket `key` has every change since the last compaction, in the order of revisions.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator

from ..._kube.protobuf import Message

_HEADER = struct.Struct("<QHHI")
_META = struct.Struct("<IIIIQQQQQ")
_BUCKET = struct.Struct("<QQ")
_LEAF, _BRANCH = struct.Struct("<IIII"), struct.Struct("<IIQ")
_MAGIC, _IS_BRANCH = 0xED0CDAED, 1
_REVISION_BYTES = 17
_KEY, _VALUE = 1, 5


def current_keys(database: bytes) -> dict[str, bytes]:
    """Return each key's last value. Raises ValueError, LookupError or struct.error if the file is damaged."""
    magic, __, page_size, *__ = _META.unpack_from(database, _HEADER.size)
    if magic != _MAGIC:
        raise ValueError(magic)
    metas = [_META.unpack_from(database, page * page_size + _HEADER.size) for page in (0, 1)]
    root = max(metas, key=lambda meta: meta[-1])[4]

    def items(data: bytes, start: int) -> Iterator[tuple[bytes, bytes]]:
        __, flags, count, __ = _HEADER.unpack_from(data, start)
        for element in range(start + _HEADER.size, start + _HEADER.size + count * _LEAF.size, _LEAF.size):
            if flags & _IS_BRANCH:
                yield from items(database, _BRANCH.unpack_from(data, element)[2] * page_size)
            else:
                __, offset, key_size, value_size = _LEAF.unpack_from(data, element)
                middle = element + offset + key_size
                yield data[element + offset : middle], data[middle : middle + value_size]

    bucket = dict(items(database, root * page_size))[b"key"]
    # A small bucket has no page of its own.
    page = _BUCKET.unpack_from(bucket)[0]
    keys = {}
    for revision, value in items(database, page * page_size) if page else items(bucket, _BUCKET.size):
        change = Message(value)
        keys[change.text(_KEY)] = change.at(_VALUE).data
        # A longer revision marks a deletion.
        if len(revision) > _REVISION_BYTES:
            del keys[change.text(_KEY)]
    return keys
