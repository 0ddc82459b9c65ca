"""Internal: what a node of each GPU product must have and reach."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from ..._core.data import Object
from ..._core.errors import Failure, shown
from ..._core.input import labels, list_of, matching, names, record, whole_number
from ..._core.node_ranges import node_list
from ..._kube.objects import labels_of
from ..._systems.diagnostics.bandwidth import Bandwidth, pass_mark
from ..._systems.gpu_operator.model import model_of

_SIZE_UNITS = {"M": 2**20, "G": 2**30}


@dataclass(frozen=True)
class Thresholds:
    product: str
    """A pattern for the label nvidia.com/gpu.product, as a shell has them."""
    gpus: int
    node_selector: Mapping[str, str] = field(default_factory=dict)
    all_reduce: Bandwidth | None = None
    all_reduce_size: int = _SIZE_UNITS["G"]
    ib_write_bw: Bandwidth | None = None
    adapters: Sequence[str] = ()
    dcgm_may_skip: Sequence[str] = ()

    def fits(self, node: Object) -> bool:
        is_selected = self.node_selector.items() <= labels_of(node).items()
        return is_selected and fnmatchcase(model_of(node).lower(), self.product.lower())


def _product(what: str, value: object) -> str:
    """Take the name as nvidia-smi prints it too, where the label has hyphens for spaces."""
    return str(matching(r"(?a)[\w *?.\[\]!-]+", "NVIDIA-H100-80GB-HBM3 or '*H200*'")(what, value)).replace(" ", "-")


def _size(what: str, value: object) -> int:
    found = re.fullmatch(r"([1-9][0-9]{0,5}) *([MG])(i?B|i)?", str(value).strip())
    if not found:
        raise Failure(f"{what} is {shown(value)}", "write a size with its unit, like 512M or 16G.")
    return int(found[1]) * _SIZE_UNITS[found[2]]


_read_fields = record(
    {
        "product": _product,
        "gpus": whole_number,
        "node_selector": labels,
        "all_reduce": pass_mark,
        "all_reduce_size": _size,
        "ib_write_bw": pass_mark,
        "adapters": node_list(matching(r"(?a)\w[\w.-]*", "mlx5_0")),
        "dcgm_may_skip": names(matching(r"(?a)\w[\w /-]*", "nvbandwidth"), separators=","),
    },
    required=("product", "gpus"),
)


def _read_entry(what: str, value: object) -> Thresholds:
    entry = Thresholds(**_read_fields(what, value))
    if not entry.gpus:
        raise Failure(f"{what}.gpus is 0", "write how many GPUs such a node has.")
    if entry.gpus > 1 and not entry.all_reduce:
        raise Failure(f"{what} has no all_reduce", "add the least bus bandwidth, such as 460 GB/s.")
    if entry.gpus == 1 and entry.all_reduce:
        raise Failure(f"{what} has all_reduce, but one GPU has no bus bandwidth", "remove it.")
    if entry.adapters and not entry.ib_write_bw:
        raise Failure(f"{what} has adapters and no ib_write_bw", "add the least rate of one, such as 380 Gb/s.")
    return entry


read_thresholds = list_of(_read_entry)

# The pass marks of Azure's health checks for eight H100 SXM with 400G adapters (conf/nd96isr_h100_v5.conf).
SHIPPED = Thresholds(
    "NVIDIA-H100-80GB-HBM3",
    gpus=8,
    all_reduce=pass_mark("all_reduce", "460 GB/s"),
    all_reduce_size=16 * _SIZE_UNITS["G"],
    ib_write_bw=pass_mark("ib_write_bw", "380 Gb/s"),
)


def thresholds_for(node: Object, given: Sequence[Thresholds]) -> Thresholds | None:
    """Return the first entry that fits the node. The site's come before the shipped one."""
    return next((entry for entry in (*given, SHIPPED) if entry.fits(node)), None) if model_of(node) else None
