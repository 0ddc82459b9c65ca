"""Copy objects inside a lab's etcd under other names, which takes a tenth of the time that its API would.

A sample's name ends in 0000, and each copy has its own number there. Names keep their length, so that the server's
protobuf stays valid. Whatever else must differ in a copy is written as JSON, which the server reads too.
"""

import base64
import gzip
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from lab.apiserver import ETCD_URL

from .measuring import Bench

_ETCDCTL = ("etcdctl", f"--endpoints={ETCD_URL}", "--command-timeout=60s")
# The limits of one of etcd's transactions.
_MOST_WRITES, _MOST_BYTES = 128, 1_200_000
_UID = re.compile(rb"[0-9a-f]{8}(?=(-[0-9a-f]{4}){3}-[0-9a-f]{12})")
_SECRET_DATA = re.compile(r"[A-Za-z0-9+/]{200,}=*")
_ANY_UID = "ffffffff"
_ESCAPES = [chr(byte) if 32 <= byte < 127 and chr(byte) not in "\"'\\" else f"\\x{byte:02x}" for byte in range(256)]

Renaming = Mapping[str, str]
"""The texts that differ in one copy. Each is as long as the one that it replaces."""


def stored(bench: Bench, is_wanted: Callable[[str, bytes], bool]) -> dict[str, bytes]:
    """Return what etcd holds, by key."""
    pairs = json.loads(bench.call(*_ETCDCTL, "get", "--prefix", "/registry/", "--write-out=json"))["kvs"]
    decoded = ((base64.b64decode(pair["key"]).decode(), base64.b64decode(pair["value"])) for pair in pairs)
    return {key: value for key, value in decoded if is_wanted(key, value)}


def copy(bench: Bench, objects: Mapping[str, bytes], renamings: Mapping[int, Renaming]) -> None:
    """Store one copy of the objects for each number, from which the copy gets its UIDs and addresses."""
    rewritten = {key: item for key in objects if (item := _as_json(bench, key))}
    plain = "\n".join(_put(key, value) for key, value in objects.items() if key not in rewritten)

    def writes() -> Iterator[str]:
        for number, names in renamings.items():
            own = [_put(key, _rewrite(item, number, names)) for key, item in rewritten.items()]
            yield from renamed("\n".join([plain, *own]), {**names, _ANY_UID: f"{number:08x}"}).splitlines()

    for batch in _batches(writes()):
        bench.call(*_ETCDCTL, "txn", stdin="\n" + "\n".join(batch) + "\n\n\n")


def renamed(text: str, names: Renaming) -> str:
    for old, new in names.items():
        text = text.replace(old, new)
    return text


def _as_json(bench: Bench, key: str) -> dict[str, Any] | None:
    """Read a Service or one of Helm's records, in whose copies more than names differ."""
    *_, namespace, name = key.split("/")
    is_service = key.startswith("/registry/services/specs/")
    if not is_service and not name.startswith("sh.helm.release."):
        return None
    path = f"/api/v1/namespaces/{namespace}/{'services' if is_service else 'secrets'}/{name}"
    item: dict[str, Any] = json.loads(bench.call("kubectl", "get", f"--raw={path}"))
    del item["metadata"]["resourceVersion"]
    return item


def _rewrite(item: dict[str, Any], number: int, names: Renaming) -> bytes:
    if item["kind"] == "Secret":
        record = json.loads(gzip.decompress(base64.b64decode(base64.b64decode(item["data"]["release"]))))
        record["manifest"] = _SECRET_DATA.sub(lambda found: _renamed_data(found[0], names), record["manifest"])
        packed = base64.b64encode(base64.b64encode(gzip.compress(renamed(json.dumps(record), names).encode(), 1)))
        return json.dumps({**item, "data": {"release": packed.decode()}}).encode()
    spec = dict(item["spec"])
    if spec["clusterIP"] != "None":
        address = f"10.96.{200 + number // 250}.{1 + number % 250}"
        spec |= {"clusterIP": address, "clusterIPs": [address]}
    # The range of node ports has too few for every port of 1,000 tenants, and only the first leads to an API.
    first, *others = spec["ports"]
    ports = [{**first, "nodePort": 30100 + number} if "nodePort" in first else first]
    spec["ports"] = [*ports, *({**port, "nodePort": None} for port in others)]
    return json.dumps({**item, "spec": spec}).encode()


def _renamed_data(data: str, names: Renaming) -> str:
    return base64.b64encode(renamed(base64.b64decode(data).decode(), names).encode()).decode()


def _put(key: str, value: bytes) -> str:
    texts = (_UID.sub(_ANY_UID.encode(), each).decode("latin-1").translate(_ESCAPES) for each in (key.encode(), value))
    return 'put "{}" "{}"'.format(*texts)


def _batches(writes: Iterable[str]) -> Iterator[list[str]]:
    batch: list[str] = []
    size = 0
    for write in writes:
        if len(batch) == _MOST_WRITES or size + len(write) > _MOST_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(write)
        size += len(write)
    if batch:
        yield batch
