"""The main checks of the Pod Security Standards, which vCluster's syncer applies out of the tenant's reach."""

from collections.abc import Iterator

from ..objects import Json, containers, dig

BASELINE_CAPABILITIES = {
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD"),
    *("NET_BIND_SERVICE", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
}


def violation(standard: str | None, pod: Json) -> str | None:
    checks = {"baseline": [_baseline], "restricted": [_baseline, _restricted]}.get(standard or "", [])
    faults = dict.fromkeys(fault for check in checks for fault in check(pod))
    return f'violates PodSecurity "{standard}:latest": {", ".join(faults)}' if faults else None


def _baseline(pod: Json) -> Iterator[str]:
    spec = pod["spec"]
    if any(spec.get(field) for field in ("hostNetwork", "hostPID", "hostIPC")):
        yield "host namespaces"
    if any("hostPath" in volume for volume in spec.get("volumes", [])):
        yield "hostPath volumes"
    for container in containers(pod):
        if dig(container, "securityContext.privileged"):
            yield "privileged"
        if set(dig(container, "securityContext.capabilities.add", [])) - BASELINE_CAPABILITIES:
            yield "non-default capabilities"
        if any(port.get("hostPort") for port in container.get("ports", [])):
            yield "hostPort"


def _restricted(pod: Json) -> Iterator[str]:
    for container in containers(pod):
        context = dig(pod, "spec.securityContext", {}) | dig(container, "securityContext", {})
        if context.get("allowPrivilegeEscalation") is not False:
            yield "allowPrivilegeEscalation != false"
        if "ALL" not in dig(context, "capabilities.drop", []):
            yield "unrestricted capabilities"
        if not context.get("runAsNonRoot"):
            yield "runAsNonRoot != true"
        if dig(context, "seccompProfile.type") not in ("RuntimeDefault", "Localhost"):
            yield "seccompProfile"
