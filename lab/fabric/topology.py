"""The simulated hosts and switches."""

from typing import NamedTuple

NODES = [f"gpu-{number:02}" for number in range(1, 9)]
# The manager, the lab's nodes, two for private tenants, a file server, and two that were never given a name.
HOSTS = ["manager", *NODES, "metal-01", "metal-02", "storage", "localhost", "localhost"]
PORTS_ON_A_LEAF = 200


class Adapter(NamedTuple):
    host: str
    device: str
    guid: int
    """Its port's. The adapter's own is one less."""


def adapters(extra: int = 0) -> list[Adapter]:
    """Two for each of the lab's nodes, and one for each other host."""
    hosts = [*HOSTS, *(f"extra-{number}" for number in range(extra))]
    return [
        Adapter(host, f"mlx5_{index}", 0x0002C90300000001 + (number << 8) + (index << 4))
        for number, host in enumerate(hosts)
        for index in range(2 if host in NODES else 1)
    ]


def net_file(all_adapters: list[Adapter]) -> str:
    """In ibsim's format: leaves under one spine."""
    leaves = [all_adapters[start : start + PORTS_ON_A_LEAF] for start in range(0, len(all_adapters), PORTS_ON_A_LEAF)]
    spine = [f'Switch {len(leaves)} "spine"', *(f'[{n}] "leaf{n}"[1]' for n in range(1, len(leaves) + 1))]
    records = [spine]
    for n, leaf in enumerate(leaves, 1):
        links = [f'[{port}] "{adapter.guid:x}"[1]' for port, adapter in enumerate(leaf, 2)]
        records.append([f'Switch {len(leaf) + 1} "leaf{n}"', f'[1] "spine"[{n}]', *links])
        for port, adapter in enumerate(leaf, 2):
            header = f'Hca 1 "{adapter.guid:x}" # "{adapter.host} {adapter.device}"'
            records.append([f"caguid={adapter.guid - 1:#x}", header, f'[1] "leaf{n}"[{port}]'])
    return "".join("\n".join(record) + "\n\n" for record in records)
