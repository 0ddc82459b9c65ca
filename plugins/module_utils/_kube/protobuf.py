"""Internal: read and edit an object in the form in which an API server stores it.

Without Kubernetes' schemas, a field is known by its number. Numbers never change, and other fields pass through.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

_MAGIC = b"k8s\0"
_VARINT, _SIZED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
_RAW = 2

METADATA, SPEC, STATUS = 1, 2, 3
NAMESPACE, UID, DELETION, LABELS, ANNOTATIONS, OWNERS = 3, 5, 9, 11, 12, 13
"""The fields of an object's metadata."""
_OWNER_UID = 4


@dataclass(frozen=True)
class Message:
    """A protobuf message. Reading one that is malformed raises ValueError or IndexError."""

    data: bytes = b""

    def all(self, number: int) -> list[Message]:
        return [Message(value) for found, value, __ in self._fields() if found == number]

    def at(self, *path: int) -> Message:
        """Return the field at the end of this path of numbers, which is empty if it is not set."""
        return [Message(), *self.all(path[0])][-1].at(*path[1:]) if path else self

    def text(self, *path: int) -> str:
        return self.at(*path).data.decode()

    def mapping(self, number: int) -> dict[str, Message]:
        return {entry.text(1): entry.at(2) for entry in self.all(number)}

    def without(self, number: int, where: Callable[[Message], bool] = lambda _value: True) -> Message:
        kept = (whole for found, value, whole in self._fields() if found != number or not where(Message(value)))
        return Message(b"".join(kept))

    def with_field(self, number: int, value: Message) -> Message:
        added = _varint(number << 3 | _SIZED) + _varint(len(value.data)) + value.data
        return Message(self.without(number).data + added)

    def _fields(self) -> Iterator[tuple[int, bytes, bytes]]:
        """Yield each field's number, its value, and all its bytes."""
        end = 0
        while end < len(self.data):
            first = end
            tag, start = self._number_at(first)
            if tag & 7 == _VARINT:
                end = self._number_at(start)[1]
            elif tag & 7 == _SIZED:
                size, start = self._number_at(start)
                end = start + size
            else:
                end = start + _FIXED_BYTES.get(tag & 7, len(self.data))
            if end > len(self.data):
                raise ValueError(tag)
            yield tag >> 3, self.data[start:end], self.data[first:end]

    def _number_at(self, position: int) -> tuple[int, int]:
        number = shift = 0
        while True:
            byte, position = self.data[position], position + 1
            number, shift = number | (byte & 0x7F) << shift, shift + 7
            if byte < 0x80:
                return number, position


@dataclass(frozen=True)
class Stored:
    """A stored object of a built-in kind."""

    envelope: Message
    body: Message

    @classmethod
    def read(cls, value: bytes | None) -> Stored | None:
        """Return the object, or None for a value that is missing, is JSON, or is encrypted."""
        if not value or not value.startswith(_MAGIC):
            return None
        envelope = Message(value.removeprefix(_MAGIC))
        return cls(envelope, envelope.at(_RAW))

    def __bytes__(self) -> bytes:
        return _MAGIC + self.envelope.with_field(_RAW, self.body).data

    @property
    def metadata(self) -> Message:
        return self.body.at(METADATA)

    @property
    def uid(self) -> str:
        return self.metadata.text(UID)

    @property
    def namespace(self) -> str:
        return self.metadata.text(NAMESPACE)

    @property
    def owners(self) -> set[str]:
        return {owner.text(_OWNER_UID) for owner in self.metadata.all(OWNERS)}

    @property
    def is_terminating(self) -> bool:
        return bool(self.metadata.at(DELETION).data)

    def with_part(self, number: int, part: Message) -> Stored:
        return Stored(self.envelope, self.body.with_field(number, part))


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number >= 0x80:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])
