"""The GPU Operator's controller, and the two programs of its chart's hooks. The lab plays its daemons on the nodes."""

from .system import Image, System

PROGRAMS = ("gpu-operator", "manage-crds", "cleanup-gpuclusters")
FILES = {
    # The hooks name their programs by path, and the machine's own /usr has no place to mount them.
    "/usr/bin": "bin",
    **{f"/usr/bin/{name}": f"bin/{name}" for name in PROGRAMS},
    "/opt/gpu-operator": "share/gpu-operator",
}
SYSTEM = System("gpu_operator", "gpu-operator", [Image("gpu-operator", ["gpu-operator"], FILES)])
