"""The operators behind the lab's GPU Operator and KAI charts. They sleep until their chart is installed."""

from ..control import Cluster
from .gpu import GpuOperator
from .kai import KaiOperator


async def start(cluster: Cluster) -> None:
    await GpuOperator(cluster).start()
    await KaiOperator(cluster).start()
