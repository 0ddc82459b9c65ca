"""Internal: install and remove a control plane, with its ingress, certificate and administrator."""

from __future__ import annotations

import secrets
from dataclasses import replace

from ..._core.errors import Failure
from ..._core.run import Deadline
from ..._core.variables import Variables
from ..._helm.release import find_release
from ..._kube.wait import Wait
from ..._systems.runai.clusters import list_clusters
from ..._systems.runai.replies import Untrusted
from ..._systems.runai.versions import OPEN_SOURCE, is_open_source
from .ingress import ensure_ingress, find_domain
from .plane import BACKEND, Plane
from .registry import registry_login
from .target import Target
from .tls import check_issuer, check_tls, ensure_certificate
from .version import choose_version

ADMINISTRATOR = "runai-control-plane-admin"
_RELOAD_SECONDS = 60


def check_control_plane(settings: Variables, version: str) -> None:
    if not is_open_source(version):
        settings.require("registry_token", f"unlike {OPEN_SOURCE}, Run:ai {version} needs a registry token from NVIDIA")
    if settings["ingress_class"]:
        settings.require("domain", "only you know the address of your own ingress controller")
    check_tls(settings)


def ensure_control_plane(target: Target) -> tuple[Plane, bool]:
    """Install the control plane. Return it and whether it answers, which can be false only in check mode."""
    settings, changes = target.settings, len(target.run.changes)
    version = choose_version(target.kube, settings)
    check_issuer(target)
    ingress_class, on_nodes = ensure_ingress(target)
    domain, address = find_domain(target, on_nodes)
    target.ensure_namespace(BACKEND)
    authority = ensure_certificate(target, domain)
    plane = Plane(domain or "", address, version, ingress_class, authority=authority)
    plane = _with_administrator(target, replace(plane, registry_login=registry_login(settings, version)))
    plane.ensure_secrets(target, BACKEND)
    parameters = {
        "version": plane.version,
        "domain": domain,
        "ingressClass": ingress_class,
        "storageClass": settings["storage_class"],
        "username": plane.username,
        "ownAuthority": bool(authority),
    }
    file = "control-plane"
    if is_open_source(version):
        file, parameters["pullSecret"] = "control-plane-3", bool(plane.registry_login)
    report = target.ensure_stack("control-plane", ["control-plane"], parameters, file=file)
    plane.remove_unused_login(target, BACKEND)
    answers = report.phase == "Healthy" and not (target.run.check_mode and target.run.changes[changes:])
    if answers:
        _log_in(target, plane)
    return plane, answers


def remove_control_plane(target: Target) -> None:
    target.remove_stacks("control-plane", "certificate")
    target.remove_namespace(BACKEND)
    target.remove_stacks("ingress")


def _with_administrator(target: Target, plane: Plane) -> Plane:
    settings = target.settings

    def first() -> dict[str, str]:
        # Run:ai wants a capital, a small letter, a digit and a sign.
        password = settings["password"] or f"{secrets.token_urlsafe(24)}Aa1!"
        return {"username": settings["username"] or "admin@run.ai", "password": password}

    stored = target.keep_secret(BACKEND, ADMINISTRATOR, first)
    wanted = {key: settings[key] or stored.get(key, "") for key in ("username", "password")}
    target.run.conceal(stored.get("password"))
    plane = replace(plane, username=wanted["username"], password=wanted["password"])
    if wanted != stored:
        # The chart reads the Secret once, so a login that does not work must not replace the one that does.
        release = target.kube and find_release(target.kube, BACKEND, BACKEND)
        if release and release.status == "deployed" and plane.domain:
            try:
                _log_in(target, plane)
            except Failure as failure:
                raise Failure(
                    f"{settings.prefix}username or {settings.prefix}password differs from the stored login, which is "
                    "kept",
                    f"change it in Run:ai first. {failure}",
                ) from None
        target.ensure_secret(BACKEND, ADMINISTRATOR, wanted)
    return plane


def _log_in(target: Target, plane: Plane) -> None:
    def missing() -> str | None:
        try:
            list_clusters(api)
        except Untrusted as error:
            # An ingress controller serves its old or its default certificate until it has seen a new one.
            if target.run.check_mode or not target.run.changes:
                raise
            return str(error).rstrip(".")
        return None

    seconds = target.settings["timeout"]
    with plane.client(target.run, seconds) as api:
        Wait(target.run, "the ingress to serve the certificate", Deadline(min(seconds, _RELOAD_SECONDS))).poll(missing)
