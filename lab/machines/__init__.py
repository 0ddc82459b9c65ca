"""Machines with real systemd and SSH, for the roles that install on servers."""

from .handle import Machine, Machines, unavailable

__all__ = ["Machine", "Machines", "unavailable"]
