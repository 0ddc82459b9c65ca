"""A simulated InfiniBand fabric under a real OpenSM, with a stand-in for UFM in front of it."""

from .handle import Fabric
from .programs import Unavailable

__all__ = ["Fabric", "Unavailable"]
