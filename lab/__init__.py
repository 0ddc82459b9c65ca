"""A rootless rehearsal cluster for the collection. See CONTRIBUTING.md."""

from .handle import Lab, LabError

__all__ = ["Lab", "LabError"]
