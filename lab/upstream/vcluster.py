"""vCluster's server and kine, which serves its SQLite store, with the lab's own Kubernetes programs.

One server runs whatever the chart's version, and exits on the values of another minor version. It reaches only the
host's API server, and has no licensed feature.
"""

from .. import layout
from .system import Image, System

PROGRAMS = ("helm", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
TOOLS = {f"/opt/tools/{name}": layout.program(name) for name in PROGRAMS} | {"/opt/tools/kine": "bin/kine"}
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
