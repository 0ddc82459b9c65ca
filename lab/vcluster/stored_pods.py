"""What vCluster's restore does to each pod, in the protobuf that the API server keeps it in."""

import io
from collections.abc import Callable

MAGIC = b"k8s\0"
# The numbers of the fields, in the envelope, the Pod, its ObjectMeta and its PodSpec.
RAW, METADATA, SPEC, STATUS, DELETION, NODE_NAME = 2, 1, 2, 3, 9, 10


def unscheduled(stored: bytes) -> bytes:
    """Take a pod's node and status away, unless it is being deleted."""
    if not stored.startswith(MAGIC):
        raise ValueError("transform value: decode value")

    def reset(pod: bytes) -> bytes:
        is_deleting = pod != _edit(pod, METADATA, lambda metadata: _edit(metadata, DELETION, lambda _: b""))
        if is_deleting:
            return pod
        return _edit(_edit(pod, STATUS, lambda _: b""), SPEC, lambda spec: _edit(spec, NODE_NAME, lambda _: b""))

    return MAGIC + _edit(stored.removeprefix(MAGIC), RAW, reset)


def _edit(message: bytes, number: int, change: Callable[[bytes], bytes]) -> bytes:
    """Change one field that has a length. Kubernetes' other fields are numbers."""
    source, edited = io.BytesIO(message), b""
    while source.tell() < len(message):
        tag, size = _read(source), _read(source)
        if tag & 7 == 0:
            edited += _written(tag) + _written(size)
        else:
            value = change(source.read(size)) if tag >> 3 == number else source.read(size)
            edited += _written(tag) + _written(len(value)) + value
    return edited


def _read(source: io.BytesIO) -> int:
    byte = source.read(1)[0]
    return byte if byte < 128 else byte - 128 + 128 * _read(source)


def _written(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([128 + number % 128]) + _written(number // 128)
