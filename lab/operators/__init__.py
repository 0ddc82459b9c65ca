"""The operators behind the lab's charts. They sleep until their chart is installed.

These annotations under lab.gpufleet.io/ steer them:
- On the ClusterPolicy: observe-seconds and no-gpus.
- On KAI's Config or a shard: ignored and fail.
- On a Node: mig, and adapter (ether or none; by default each GPU node has an InfiniBand adapter).
"""

from ..control import Cluster
from ..upstream.systems import is_real
from .cert_manager import CertManager
from .gpu import GpuOperator
from .gpu_nodes import GpuNodes
from .kai import KaiOperator
from .network import NetworkOperator


async def start(cluster: Cluster) -> None:
    await GpuNodes(cluster).start()
    if not is_real("gpu_operator"):
        await GpuOperator(cluster).start()
    if not is_real("kai"):
        await KaiOperator(cluster).start()
    await NetworkOperator(cluster).start()
    await CertManager(cluster).start()
