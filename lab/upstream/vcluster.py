"""vCluster's server, with the lab's own Kubernetes programs, and etcd in place of its SQLite store."""

from .. import layout
from .system import Image, System

PROGRAMS = ("etcd", "helm", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
TOOLS = {f"/opt/tools/{name}": layout.program(name) for name in PROGRAMS}
FILES = {"/vcluster": "bin/vcluster", "/etc/hosts": str(layout.PACKAGE / "upstream/hosts"), **TOOLS}

SYSTEM = System(
    "vcluster",
    "vcluster",
    [
        # Each pod copies this image's files, so they are small scripts that start the programs mounted in the server's.
        Image("loft-sh/kubernetes", ["true"], {"/kubernetes": str(layout.PACKAGE / "upstream/kubernetes")}),
        Image("vcluster-(pro|oss)", ["/vcluster", "start"], FILES),
    ],
)
