"""KAI Scheduler: its operator, the six services that it deploys, and the chart's hooks."""

from .system import Image, System

SERVICES = ("operator", "scheduler", "binder", "podgrouper", "admission", "podgroupcontroller", "queuecontroller")
# The reservation pod's program needs NVIDIA's libraries. All that it does is to tell the binder which GPU it got.
RESERVE = 'kubectl annotate --overwrite pod "$POD_NAME" "run.ai/reserve_for_gpu_index=GPU-$POD_NAME" && exec sleep inf'

SYSTEM = System(
    "kai",
    "kai-scheduler",
    [
        *(
            Image(f"kai-scheduler/{name}", ["/workspace/app"], {"/workspace/app": f"bin/kai-{name}"})
            for name in SERVICES
        ),
        # The other hooks bring their own commands. This one would apply the CRDs that Helm has just installed.
        Image("kai-scheduler/crd-upgrader", ["true"]),
        Image("kai-scheduler/resourcereservation", ["sh", "-c", RESERVE]),
    ],
)
