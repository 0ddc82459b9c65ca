"""Marks on the nodes that the GPU Operator works on."""

import contextlib

from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.kinds import NODE
from tests.support.cluster import edit

NODES = [f"gpu-0{number}" for number in range(1, 9)]
WHOLE = {name: {"nvidia.com/gpu": 8} for name in NODES}


@contextlib.contextmanager
def marked(kube, kind, names, part, key, value):
    try:
        for name in names:
            edit(kube, kind, name, {"metadata": {part: {key: value}}})
        yield
    finally:
        for name in names:
            edit(kube, kind, name, {"metadata": {part: {key: None}}})


def without_operands(kube, names):
    return marked(kube, NODE, names, "labels", "nvidia.com/gpu.deploy.operands", "false")
