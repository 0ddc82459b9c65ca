"""Internal: the Secret that proves what is ours in Run:ai, which has no labels on clusters or access rules."""

from __future__ import annotations

import json
from dataclasses import replace

from ..._core.data import Object
from ..._core.errors import Failure
from ..._core.names import DOMAIN, STATE_NAMESPACE
from ..._core.run import Run
from ..._kube.client import Kube
from ..._kube.ensure import ensure_deleted, ensure_namespace
from ..._kube.kinds import SECRET
from ..._kube.objects import labels_of, name_of
from ..._kube.stored_object import StoredObject

_TEXTS = ("name", "url", "provisional_name", "uuid", "client_secret", "chart_repository")
_LABEL = f"{DOMAIN}/runai-cluster"


def default_name(cluster: str) -> str:
    return f"runai-cluster-{cluster}"


class Record:
    """One cluster's registration. Change its fields, then save it."""

    def __init__(
        self, kube: Kube, run: Run, secret_name: str, namespace: str = STATE_NAMESPACE, live: Object | None = None
    ) -> None:
        self._kube, self._run, self.secret_name, self.namespace = kube, run, secret_name, namespace
        self._stored = StoredObject(SECRET, secret_name, "restore it from a backup", namespace=namespace)
        self.subject, self._live = self._stored.subject, live or self._stored.get(kube)
        if self._live and _LABEL not in labels_of(self._live):
            raise Failure(f"{self.subject} is not the record of a Run:ai cluster", "move it away.")
        with self._stored.opened(self._live or self._stored.manifest({}), [*_TEXTS, "made"]) as data:
            made = dict(json.loads(data.get("made", "{}")))
        self.name = data.get("name", "")
        self.url = data.get("url", "")
        self.provisional_name = data.get("provisional_name", "")
        """A random name under which the cluster is created, so that it is known as ours before its UUID is."""
        self.uuid = data.get("uuid", "")
        self.client_secret = data.get("client_secret", "")
        self.chart_repository = data.get("chart_repository", "")
        self.made: dict[str, str] = made
        """The ID of each department, project and access rule made for teams; empty while it is being created."""
        run.conceal(self.client_secret)

    @property
    def exists(self) -> bool:
        return self._live is not None

    def save(self) -> None:
        if not self._live:
            ensure_namespace(self._kube, Run(), self.namespace)
        data = {**{field: getattr(self, field) for field in _TEXTS}, "made": json.dumps(self.made)}
        self._live = replace(self._stored, labels={_LABEL: self.name}).save(self._kube, data)

    def forget(self) -> None:
        ensure_deleted(self._kube, self._run, SECRET, self._live)


def all_records(kube: Kube) -> list[Record]:
    secrets = kube.find(SECRET, STATE_NAMESPACE, labels=_LABEL)
    return [Record(kube, Run(check_mode=True), name_of(secret), live=secret) for secret in secrets]
