"""The GPU Operator's controller."""

from .system import Image, System

FILES = {"/opt/bin/gpu-operator": "bin/gpu-operator", "/opt/gpu-operator": "share/gpu-operator"}
SYSTEM = System("gpu_operator", "gpu-operator", [Image("gpu-operator", ["gpu-operator"], FILES)])
