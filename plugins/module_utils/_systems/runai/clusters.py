"""Internal: registering clusters with a Run:ai control plane. Ours are known by the record, never by name."""

from __future__ import annotations

import secrets
from dataclasses import dataclass

from ..._core.data import Object, dig
from ..._core.errors import Failure, suggestion
from ..._core.run import HIDDEN, Run, Subject
from .client import Client
from .record import Record
from .versions import LICENSED, OPEN_SOURCE, is_open_source


@dataclass(frozen=True)
class Registration:
    """A registered cluster and its credentials. What check mode has not made is empty, as is version 3's secret."""

    uuid: str
    client_secret: str
    cluster: Object

    def __repr__(self) -> str:
        return f"Registration({self.uuid})"


def list_clusters(api: Client) -> list[Object]:
    """List the clusters, including those being deleted, since they still hold their names."""
    found = api.get("clusters", list, verbosity="full", includeRequestedForDelete="true")
    return sorted((_describe(each) for each in found if not each.get("deletedAt")), key=lambda each: each["name"])


def find_cluster(api: Client, name_or_uuid: str) -> Object | None:
    found = [each for each in list_clusters(api) if name_or_uuid in (each["name"], each["uuid"])]
    if len(found) > 1:
        uuids = ", ".join(each["uuid"] for each in found)
        raise Failure(f"{len(found)} clusters are called {name_or_uuid}", f"give the UUID of one: {uuids}.")
    return found[0] if found else None


def require_cluster(api: Client, name_or_uuid: str) -> Object:
    cluster = find_cluster(api, name_or_uuid)
    if not cluster:
        known = [each["name"] for each in list_clusters(api)]
        raise Failure(
            f"{api.url} has no cluster {name_or_uuid}", f"register it first. {suggestion(name_or_uuid, known)}"
        )
    return cluster


def register(
    api: Client, run: Run, record: Record, name: str, domain: str = "", version: str = LICENSED
) -> Registration:
    ours, namesakes = _ours_and_namesakes(api, record, name)
    if namesakes and not any(each["name"] == name for each in ours):
        raise Failure(
            f"{api.url} already has a cluster {name} ({namesakes[0]['uuid']}) that {record.subject} does not record as "
            "ours.",
            "Choose another name, restore that Secret, or delete the cluster in Run:ai.",
        )
    if not ours:
        wanted = {"name": name, "domain": domain, "version": version}
        if not run.change(_subject(name), None, wanted):
            return Registration("", "", _describe(wanted))
        cluster = _create(api, record, wanted)
    else:
        cluster = ours[0]
        _resume(api, run, record, name, cluster, version)
        for duplicate in ours[1:]:
            delete_cluster(api, run, duplicate)
    if domain and cluster["domain"] and domain != cluster["domain"]:
        run.warn(f"Run:ai cluster {name} keeps the domain {cluster['domain']}; only a new registration changes it.")
    if not run.check_mode:
        _complete(api, run, record, name, cluster, version)
    return Registration(cluster["uuid"], record.client_secret, {**cluster, "name": name})


def new_bootstrap_token(api: Client, run: Run, uuid: str, version: str) -> str:
    """Return a new token of two hours, with which version 3's cluster chart is installed or upgraded."""
    token = api.get(f"clusters/{uuid}/cluster-install-info", dict, version=version).get("bootstrapToken")
    if not token:
        raise Failure(f"{api.url} gives no bootstrap token", f"upgrade that control plane to {version} first.")
    run.conceal(token)
    return str(token)


def deregister(api: Client, run: Run, record: Record, name: str) -> None:
    """Delete our cluster from Run:ai, and its record only once a listing under a new login no longer has it."""
    api.drop_token()
    ours, namesakes = _ours_and_namesakes(api, record, name)
    for namesake in namesakes:
        run.warn(f"Run:ai cluster {name} ({namesake['uuid']}) stays: {record.subject} does not record it as ours.")
    for cluster in ours:
        delete_cluster(api, run, cluster)
    record.forget()


def wait_connected(api: Client, run: Run, uuid: str) -> Object:
    cluster: Object = {}

    def missing() -> str | None:
        cluster.update(_describe(api.get(f"clusters/{uuid}", dict)))
        return None if cluster["state"] == "Connected" else f"cluster {cluster['name']} is {cluster['state']}"

    if not run.check_mode:
        advice = f"See the pods in its namespace runai; they must reach {api.url} and trust its certificate."
        api.wait("the cluster to connect to Run:ai", missing, advice)
    return cluster


def _ours_and_namesakes(api: Client, record: Record, name: str) -> tuple[list[Object], list[Object]]:
    """Return our clusters, the recorded one first, and other owners' clusters of the same name."""
    if record.exists and record.name != name:
        raise Failure(f"{record.subject} is the record of cluster {record.name}", f"name another Secret for {name}.")
    clusters = list_clusters(api)
    ours = [each for each in clusters if each["uuid"] == record.uuid or each["name"] == record.provisional_name]
    if record.exists and not ours and record.url != api.url:
        raise Failure(
            f"cluster {name} is registered with {record.url}, not with {api.url}. Remove it there first",
            f"if that control plane is gone, delete {record.subject}.",
        )
    namesakes = [each for each in clusters if each["name"] == name and each not in ours]
    return sorted(ours, key=lambda each: each["uuid"] != record.uuid), namesakes


def _create(api: Client, record: Record, wanted: Object) -> Object:
    # An earlier run's request may yet be carried out, so its name is kept.
    record.provisional_name = record.provisional_name or f"{wanted['name'][:40]}-new-{secrets.token_hex(8)}"
    record.name, record.url, record.uuid, record.client_secret, record.made = wanted["name"], api.url, "", "", {}
    record.save()

    def find() -> Object | None:
        return next((each for each in api.get("clusters", list) if each["name"] == record.provisional_name), None)

    body = {**{key: value for key, value in wanted.items() if value}, "name": record.provisional_name}
    return _describe(api.create("clusters", body, find))


def _resume(api: Client, run: Run, record: Record, name: str, cluster: Object, version: str) -> None:
    """Report what an interrupted run left undone, and what has drifted."""
    if cluster["deleting"]:
        raise Failure(f"Run:ai is deleting cluster {name}", "wait until it is gone, or finish that with state: absent.")
    before = {"name": cluster["name"], "url": record.url, "uuid": record.uuid}
    after = {"name": name, "url": api.url, "uuid": cluster["uuid"]}
    if not is_open_source(version):
        before["client_secret"], after["client_secret"] = HIDDEN if record.client_secret else "", HIDDEN
    if before != after:
        run.change(_subject(name), before, after)


def _complete(api: Client, run: Run, record: Record, name: str, cluster: Object, version: str) -> None:
    uuid = cluster["uuid"]
    if record.uuid != uuid:
        record.client_secret, record.made = "", {}
    # The UUID is stored before the provisional name, the only other proof, is given up.
    if (record.uuid, record.url) != (uuid, api.url):
        record.uuid, record.url = uuid, api.url
        record.save()
    if cluster["name"] != name:
        api.update("PUT", f"clusters/{uuid}", {"name": name})
    # Only once: asking again might replace the secret with which the cluster is connected.
    if not record.client_secret and not is_open_source(version):
        install = api.get(f"clusters/{uuid}/cluster-install-info", dict, version=version)
        if not install.get("clientSecret"):
            raise Failure(
                f"{api.url} gives no client secret for version {version}, as Run:ai 3 does not",
                f'set the version to "{OPEN_SOURCE}" and run again.',
            )
        record.client_secret, record.chart_repository = install["clientSecret"], install.get("chartRepoURL") or ""
        run.conceal(record.client_secret)
        record.save()


def delete_cluster(api: Client, run: Run, cluster: Object) -> None:
    uuid = cluster["uuid"]

    def missing() -> str | None:
        return f"{api.url} still lists {uuid}" if any(each["uuid"] == uuid for each in list_clusters(api)) else None

    if run.change(_subject(cluster["name"]), {key: cluster[key] for key in ("name", "uuid", "domain")}, None):
        # A graceful deletion waits for the cluster itself, which is already gone when a tenant is offboarded.
        api.delete(f"clusters/{uuid}", force="true")
        api.wait(f"Run:ai to delete cluster {cluster['name']}", missing, "It is still registered; run again.")


def _subject(name: str) -> Subject:
    return Subject("Run:ai cluster", name)


def _describe(cluster: Object) -> Object:
    return {
        "name": cluster["name"],
        "uuid": cluster.get("uuid", ""),
        "domain": cluster.get("domain") or "",
        "version": cluster.get("version") or "",
        "state": dig(cluster, "status.state", "Unknown"),
        "last_seen": cluster.get("lastLiveness") or "",
        "deleting": bool(cluster.get("deleteRequestedAt")),
    }
