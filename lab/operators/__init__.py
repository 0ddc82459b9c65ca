"""The operators behind the lab's charts. They sleep until their chart is installed."""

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
