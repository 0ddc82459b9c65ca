"""Where things are, as agreed between the supervisor and its clients."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
CHECKOUT = PACKAGE.parent
TOOLS = CHECKOUT / ".tools"
DEFAULT_DIR = CHECKOUT / ".lab"

# Relative to a lab's folder, which is the working directory of the supervisor and its children.
# That keeps socket paths short, however deep the folder is.
LOCK = Path("lab.lock")
FACTS = Path("lab.json")
CONTROL_SOCKET = Path("control.sock")
EGRESS_SOCKET = Path("egress.sock")
KUBECONFIG = Path("kubeconfig")
CA_FILE = Path("ca.crt")
AUDIT_LOG = Path("audit.log")
CHARTS = Path("charts")
LOGS = Path("logs")
PODS = Path("pods")
SUPERVISOR_LOG = LOGS / "lab.log"


def tenant_dir(namespace: str, name: str) -> Path:
    return Path("tenants", namespace, name)


def program(name: str) -> str:
    return str(TOOLS / "bin" / name)
