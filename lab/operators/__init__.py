"""The operators behind the lab's charts. They sleep until their chart is installed."""

from ..control import Cluster
from .cert_manager import CertManager
from .gpu import GpuOperator
from .kai import KaiOperator


async def start(cluster: Cluster) -> None:
    await GpuOperator(cluster).start()
    await KaiOperator(cluster).start()
    await CertManager(cluster).start()
