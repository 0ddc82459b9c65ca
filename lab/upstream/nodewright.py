"""NodeWright's operator."""

from .system import Image, System

FILES = {"/manager": "bin/nodewright-operator"}
SYSTEM = System("nodewright", "nodewright", [Image("(skyhook|nodewright)/operator", ["/manager"], FILES)])
