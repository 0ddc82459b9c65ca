"""NodeWright's operator, and the hooks of its chart. The kubelet plays its package pods."""

from .system import Image, System

SYSTEM = System(
    "nodewright",
    "nodewright",
    [
        Image("(skyhook|nodewright)/operator", ["/manager"], {"/manager": "bin/nodewright-operator"}),
        Image("(alpine|bitnami)/kubectl", ["kubectl"]),
    ],
)
