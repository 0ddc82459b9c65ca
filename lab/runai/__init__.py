"""Stands in for NVIDIA Run:ai's control plane and for the components that connect a cluster to it."""

from .installs import follow
from .server import Server

__all__ = ["Server", "follow"]
