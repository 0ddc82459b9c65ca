"""Internal: install, rotate or remove the central part and the regions, each in its own cluster."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, replace
from pathlib import Path

from ..._core.data import Object
from ..._core.errors import Failure, about, listed
from ..._core.run import Run, Subject
from ..._helm.program import Helm, helm_for
from ..._kube.client import Kube
from ..._kube.connection import connect
from ..._kube.ensure import ensure_deleted
from ..._kube.kinds import SECRET
from ..._kube.lock import rehearse_then_apply
from ..._stack.api import ensure_stack, load_stack, remove_stack
from ..._stack.state import Store, instance_names
from ..._state.ledger import Ledger
from ..._state.served import check_no_tenant_owns
from ..._systems.network_plugin.gate import ENFORCE_FIX, require_enforcement
from ..._systems.network_plugin.objects import mirrored
from ..._systems.network_plugin.probe import most_due, ready_nodes
from ..._systems.network_plugin.results import read_results
from ..._systems.vcluster.oidc import is_confirmed
from ..installer.variables import RoleVariables
from .central import central_part
from .central_config import STORE
from .domain import installed_domain
from .keys import STORED_KEYS, Keys, read_keys, renewed, write_keys, write_secret
from .objects import as_manifests
from .part import Part
from .regional import regional_part
from .settings import CENTRAL, ROLE, login_url, present_regions, provider_of, read_gateway, region_name

_STORE_CLAIM = f"PersistentVolumeClaim/{CENTRAL}/{STORE}"


@dataclass(frozen=True)
class _Cluster:
    kube: Kube
    helm: Helm


def install_gateway(params: Object, run: Run) -> Object:
    settings = read_gateway(params["variables"])
    run.conceal(settings["client_secret"], settings["store_password"])
    if settings.is_present:
        _warn(run, settings)
    with contextlib.ExitStack() as connections:

        def reach(options: Object) -> _Cluster:
            kube = connections.enter_context(connect(options, run))
            return _Cluster(kube, connections.enter_context(helm_for(kube, params["helm_binary"])))

        central, regions = reach(params), {}
        for region in settings["regions"]:
            own = {"kubeconfig": region["kubeconfig"] or params["kubeconfig"], "context": region["context"]}
            with about(f"region {region['name']}"):
                regions[region["name"]] = reach(own) if region["kubeconfig"] or region["context"] else central
        gateway = _Gateway(settings, Path(params["src"]), central, regions)
        steps = gateway.install if settings.is_present else gateway.remove
        rehearse_then_apply(central.kube, run, CENTRAL, settings.deadline(), steps)
    if not settings.is_present:
        return {}
    return {name: f"{login_url(settings)}/oauth2/{path}" for name, path in _ADDRESSES.items()}


_ADDRESSES = {"redirect_url": "callback", "sign_out_url": "sign_out"}


@dataclass(frozen=True)
class _Gateway:
    settings: RoleVariables
    templates: Path
    central: _Cluster
    regions: dict[str, _Cluster]

    def install(self, run: Run) -> None:
        """Install or update every part. Each rotation stage is stored first, so the next run can finish it."""
        if self.settings["domain"] != installed_domain(self.central.kube):
            claims = Ledger(self.central.kube, run).claims()
            check_no_tenant_owns(claims, f"{ROLE}_domain", self.settings["domain"], with_subdomains=True)
        keys = read_keys(self.central.kube)
        self._warn_of_unlisted(run, keys)
        present = {region["name"] for region in present_regions(self.settings)}
        moved = [name for name in sorted(present.intersection(keys.regions.split())) if not self._is_there(name)]
        if moved:
            run.warn(
                f"Region {listed(moved)} was installed before, but is not in the cluster that is given for it now. "
                "A copy elsewhere stays installed; the gateway's CA is replaced, so that it admits nobody."
            )
        self._prove_networks(run)
        keys = renewed(keys, self.settings, needs_new_ca=bool(moved))
        keys = replace(keys, regions=" ".join(sorted({*keys.regions.split(), *present})))
        self._roll_out(run, keys)
        if keys.is_rotating:
            # Report this even if every part has the stored stage, as after a run that stopped between two stages.
            run.change(
                Subject("authority", CENTRAL, "The gateway's CA"), {"rotation": "under way"}, {"rotation": "finished"}
            )
        while keys.is_rotating and not run.check_mode:
            keys = renewed(keys.advanced(), self.settings)
            self._roll_out(run, keys)
        gone = [region for region in self.settings["regions"] if region["state"] == "absent"]
        for region in gone:
            with about(f"region {region['name']}"):
                self._check_confirmed(region)
                self._remove_part(run, self.regions[region["name"]], region_name(region))
        left = [name for name in keys.regions.split() if name not in {region["name"] for region in gone}]
        if left != keys.regions.split():
            write_keys(self.central.kube, run, replace(keys, regions=" ".join(left)))

    def remove(self, run: Run) -> None:
        kube = self.central.kube
        self._warn_of_unlisted(run, read_keys(kube))
        for region in self.settings["regions"]:
            with about(f"region {region['name']}"):
                self._remove_part(run, self.regions[region["name"]], region_name(region))
        self._remove_part(run, self.central, CENTRAL)
        STORED_KEYS.remove(kube, run)

    def _prove_networks(self, run: Run) -> None:
        """Probe each cluster that is about to get a part, since only network policy keeps its pods from the apps."""
        done = []
        if not self.central.kube.get(SECRET, CENTRAL, CENTRAL):
            done.append((self.central, self.settings["network_policy_enforced"]))
            self._prove(run, *done[-1])
        for region in present_regions(self.settings):
            case = (self.regions[region["name"]], region["network_policy_enforced"])
            if case not in done and not self._is_there(region["name"]):
                done.append(case)
                with about(f"region {region['name']}"):
                    self._prove(run, *case)

    def _prove(self, run: Run, cluster: _Cluster, is_enforced: bool | None) -> None:
        if is_enforced is False:
            raise Failure(f"{ROLE}_network_policy_enforced is false, so pods could bypass the login", f"{ENFORCE_FIX}.")
        if is_enforced is None:
            nodes = most_due(ready_nodes(cluster.kube), read_results(cluster.kube))
            image = mirrored(self.settings["probe_image"], self.settings["image_registry"])
            require_enforcement(cluster.kube, run, nodes, image, who="the gateway", prefix=f"{ROLE}_")

    def _is_there(self, name: str) -> bool:
        region = {"name": name}
        with about(f"region {region['name']}"):
            return bool(self.regions[name].kube.get(SECRET, CENTRAL, region_name(region)))

    def _roll_out(self, run: Run, keys: Keys) -> None:
        run.conceal(keys.cookie_secret, keys.store_password)
        write_keys(self.central.kube, run, keys)
        self._ensure_part(run, self.central, central_part(self.central.kube, self.settings, keys))
        for region in present_regions(self.settings):
            cluster = self.regions[region["name"]]
            with about(f"region {region['name']}"):
                self._ensure_part(run, cluster, regional_part(cluster.kube, run, self.settings, keys, region))

    def _ensure_part(self, run: Run, cluster: _Cluster, part: Part) -> None:
        for name, data in part.secrets.items():
            if data:
                write_secret(cluster.kube, run, part.name, name, data)
            else:
                ensure_deleted(cluster.kube, run, SECRET, cluster.kube.get(SECRET, name, part.name))
        options = {
            "name": part.name,
            "src": [str(self.templates / part.template)],
            "default_namespace": part.name,
            "parameters": {task: as_manifests(objects) for task, objects in part.tasks.items()},
            "task_timeout": f"{self.settings['timeout']}s",
            # With the site's own store, the bundled store's volume holds only logins that no longer work.
            "confirm_delete": [_STORE_CLAIM] if part.name == CENTRAL and self.settings["store_url"] else [],
        }
        report = ensure_stack(cluster.kube, cluster.helm, run, load_stack(options))
        # Report bad health as a change: a rehearsal does not wait for health, and without a change the run would end.
        if run.check_mode and not run.changes:
            stored = Store(cluster.kube, part.name).load()
            phase = stored.phase if stored and report.phase == "Healthy" else report.phase
            if phase != "Healthy":
                run.change(
                    Subject("health", part.name, f"the health of {part.name}"), {"phase": phase}, {"phase": "Healthy"}
                )

    def _remove_part(self, run: Run, cluster: _Cluster, name: str) -> None:
        remove_stack(cluster.kube, cluster.helm, run, name, self.settings.deadline())
        for secret in (CENTRAL, STORE):
            ensure_deleted(cluster.kube, run, SECRET, cluster.kube.get(SECRET, secret, name))

    def _check_confirmed(self, region: Object) -> None:
        name = region_name(region)
        if self.settings["confirm_delete"] != name and name in instance_names(self.regions[region["name"]].kube):
            raise Failure("removal needs a confirmation", f"set {ROLE}_confirm_delete={name}.")

    def _warn_of_unlisted(self, run: Run, keys: Keys) -> None:
        if unlisted := [name for name in keys.regions.split() if name not in self.regions]:
            run.warn(
                f"Region {listed(unlisted)} is not in {ROLE}_regions, so it admits nobody but is still installed. "
                "To remove it, list it with state: absent."
            )


def _warn(run: Run, settings: RoleVariables) -> None:
    if not is_confirmed(f"{ROLE}_oidc", provider_of(settings)):
        run.warn("The gateway's provider was not checked, since it does not answer this machine.")
    if not all(each["tls_cert"] for each in (settings.values, *present_regions(settings))):
        run.warn(f"Browsers will not trust the gateway's own certificates; set {ROLE}_tls_cert and {ROLE}_tls_key.")
