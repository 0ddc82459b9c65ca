"""Internal: the Secret that proves what is ours in Run:ai, which has no labels on clusters or access rules."""

from __future__ import annotations

import json

from ..._core.data import Object
from ..._core.errors import Failure
from ..._core.names import DOMAIN, OURS, STATE_NAMESPACE
from ..._core.run import Run
from ..._core.stored import Format, known_fields, reading
from ..._kube.client import Kube
from ..._kube.ensure import ensure_deleted, ensure_namespace
from ..._kube.kinds import SECRET
from ..._kube.objects import encoded, labels_of, name_of, secret_texts

FORMAT = Format()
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
        self.subject = SECRET.subject(secret_name, namespace)
        self.where = str(self.subject)
        self._live = live or kube.get(SECRET, secret_name, namespace)
        if self._live and _LABEL not in labels_of(self._live):
            raise Failure(f"{self.where} is not the record of a Run:ai cluster", "move it away.")
        with reading(self.where, "restore it from a backup"):
            data = FORMAT.migrated(self.where, secret_texts(self._live)) if self._live else {}
            made = dict(json.loads(known_fields(self.where, data, [*_TEXTS, "made"]).get("made", "{}")))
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
        data = FORMAT.stamped({**{field: getattr(self, field) for field in _TEXTS}, "made": json.dumps(self.made)})
        metadata = {"labels": {**OURS, _LABEL: self.name}}
        secret = SECRET.new(self.secret_name, self.namespace, metadata=metadata, data=encoded(data))
        self._live = self._kube.apply(SECRET, secret)

    def forget(self) -> None:
        ensure_deleted(self._kube, self._run, SECRET, self._live)


def all_records(kube: Kube) -> list[Record]:
    secrets = kube.find(SECRET, STATE_NAMESPACE, labels=_LABEL)
    return [Record(kube, Run(check_mode=True), name_of(secret), live=secret) for secret in secrets]
