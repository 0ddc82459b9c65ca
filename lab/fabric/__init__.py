"""A simulated InfiniBand fabric under a real OpenSM, with a stand-in for UFM in front of it."""

from ..debian import Unavailable
from .handle import Fabric

__all__ = ["Fabric", "Unavailable"]
