"""vCluster's server."""

from .system import Image, System

SYSTEM = System("vcluster", "vcluster", [Image("vcluster-(pro|oss)", ["/vcluster"], {"/vcluster": "bin/vcluster"})])
