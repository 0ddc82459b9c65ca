"""KAI Scheduler: its operator, the six services that it deploys, and the chart's hooks."""

from .system import Image, System

SERVICES = ("operator", "scheduler", "binder", "podgrouper", "admission", "podgroupcontroller", "queuecontroller")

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
    ],
)
