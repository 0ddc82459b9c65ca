"""A rootless rehearsal cluster for the collection. See docs/lab.md."""

from .handle import Lab, LabError

__all__ = ["Lab", "LabError"]
