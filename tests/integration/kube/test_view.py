"""A view gives the server's own answers, from few requests, and leaves tenants' own objects unread."""

from urllib.parse import parse_qs, urlsplit

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.names import OURS, SYNCED_LABEL
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import client, kinds
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.api_error import ApiError
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.drain import running_pods
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.objects import encoded, full_name, selector
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.view import View, WideView
from tests.support.cluster import existing, kubectl, pod, running, scratch_namespace
from tests.support.running import eventually

NAMESPACES = ("viewed-a", "viewed-b")
SYNCED = {SYNCED_LABEL: "a", "vcluster.loft.sh/namespace": "default"}
LABELS = {
    "ours": {**OURS, "tier": "one"},
    "unlabelled": {},
    "foreign": {"tier": "two"},
    "mislabelled": {**OURS, SYNCED_LABEL: "a"},
    "own-x-default-x-a": {**OURS, **SYNCED, "tier": "one"},
}
KINDS = (kinds.SECRET, kinds.CONFIG_MAP, kinds.SERVICE_ACCOUNT)
SELECTORS = (
    *("", "tier", "!tier", "tier=one", "tier==one", "tier!=one", "tier in (one, two)", "tier notin (two),tier"),
    *(SYNCED_LABEL, f"!{SYNCED_LABEL}", f"{SYNCED_LABEL}=a", f"{SYNCED_LABEL}!=a", f"tier=one,!{SYNCED_LABEL}"),
)


@pytest.fixture(scope="module", autouse=True)
def _objects(kube):
    with scratch_namespace(kube, NAMESPACES[0]), scratch_namespace(kube, NAMESPACES[1]):
        for namespace, node in zip(NAMESPACES, ("gpu-01", "gpu-02"), strict=True):
            for name, labels in LABELS.items():
                for kind in KINDS:
                    data = {} if kind == kinds.SERVICE_ACCOUNT else {"data": encoded({"of": name})}
                    kube.create(kind, kind.new(name, namespace, metadata={"labels": labels}, **data))
            for name, labels in (("agent", {}), ("job-x-default-x-a", SYNCED)):
                kube.create(kinds.POD, pod(name, namespace, labels=labels, nodeName=node))
                running(kube, name, namespace)
            eventually(lambda namespace=namespace: kube.get(kinds.CONFIG_MAP, "kube-root-ca.crt", namespace))
        yield


def wide(kube, **options):
    return WideView(kube, Run(), NAMESPACES, [selector(OURS)], **options)


def content(items):
    return [item and (full_name(item), item["metadata"]["uid"], item.get("data"), item.get("spec")) for item in items]


@pytest.mark.parametrize("view_of", [View, wide])
@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
def test_every_get_and_list_is_answered_as_the_server_does(kube, monkeypatch, view_of, kind):
    monkeypatch.setattr(client, "_PAGE_SIZE", 7)
    view, namespace = view_of(kube), NAMESPACES[0]
    names = [*LABELS, "missing"]
    assert content(view.get(kind, name, namespace) for name in names) == content(
        kube.get(kind, name, namespace) for name in names
    )
    for labels in SELECTORS:
        live = kube.find(kind, namespace, labels=labels)
        assert content(view.find(kind, namespace, labels=labels)) == content(live), labels
        assert list(map(full_name, view.find_metadata(kind, namespace, labels=labels))) == list(map(full_name, live))
    for query in ({"labels": f"tier=two,!{SYNCED_LABEL}"}, {"fields": "metadata.name=foreign"}):
        assert content(view.find(kind, **query)) == content(kube.find(kind, **query))


@pytest.mark.parametrize("reads_pods", [False, True])
def test_the_pods_of_a_node_are_those_that_the_server_names(kube, reads_pods):
    view = wide(kube, reads_pods=reads_pods)
    for node in ("gpu-01", "gpu-02", "gpu-03"):
        for query in ({}, {"outside": NAMESPACES[0]}, {"labels": SYNCED_LABEL}):
            assert content(running_pods(view, node, **query)) == content(running_pods(kube, node, **query))
    for labels in ("", f"{SYNCED_LABEL}=a", f"{SYNCED_LABEL}=paused"):
        found = (each.find(kinds.POD, NAMESPACES[0], labels=labels) for each in (view, kube))
        assert content(next(found)) == content(next(found))


def test_tenants_own_secrets_config_maps_and_pods_are_not_read(kube, audit, monkeypatch):
    view, replies, request = wide(kube), [], client.Kube.request

    def recording(*arguments, **options):
        replies.append(reply := request(*arguments, **options))
        return reply

    with audit.requests() as requests:
        monkeypatch.setattr(client.Kube, "request", recording)
        for namespace, node in zip(NAMESPACES, ("gpu-01", "gpu-02"), strict=True):
            for kind in (kinds.SECRET, kinds.CONFIG_MAP):
                assert view.get(kind, "ours", namespace)["data"] == encoded({"of": "ours"})
                assert view.get(kind, "missing", namespace) is None
            assert view.find(kinds.POD, namespace, labels=f"{SYNCED_LABEL}=paused") == []
            assert not [each for each in running_pods(view, node, outside=namespace) if "viewed" in full_name(each)]
        monkeypatch.undo()
    items = [item for reply in replies for item in reply.get("items") or []]
    assert [full_name(item) for item in items if "-x-default-x-a" in full_name(item)] == []
    with_data = {item["metadata"]["name"] for item in items if "viewed" in full_name(item) and "data" in item}
    assert with_data == {"ours"}
    assert [uri for _verb, uri in requests if "viewed" in uri or "limit" not in parse_qs(urlsplit(uri).query)] == []


def test_an_account_that_may_not_list_everywhere_gets_its_answers_one_by_one(kube):
    namespace = NAMESPACES[0]
    kubectl("create", "role", "reader", "-n", namespace, "--verb=get,list", "--resource=secrets")
    kubectl("create", "rolebinding", "reader", "-n", namespace, "--role=reader", "--user=limited")
    eventually(lambda: not kubectl("get", "secrets", "-n", namespace, "--as=limited", check=False).returncode)
    view = wide(kube.acting_as("limited"))
    assert view.get(kinds.SECRET, "foreign", namespace)["data"] == encoded({"of": "foreign"})
    with pytest.raises(ApiError, match="403"):
        view.get(kinds.SECRET, "foreign", NAMESPACES[1])


def test_a_view_never_writes_and_asks_nothing_twice(kube, audit):
    view, namespace = View(kube), NAMESPACES[0]
    late = kinds.CONFIG_MAP.new("late", namespace)
    with audit.no_writes(), pytest.raises(Failure, match="about to write"):
        view.create(kinds.CONFIG_MAP, late)
    assert view.get(kinds.CONFIG_MAP, "late", namespace) is None
    assert view.find(kinds.NODE, labels="gpufleet.io/control-planes")
    with existing(kube, kinds.CONFIG_MAP, late), audit.requests() as requests:
        assert view.get(kinds.CONFIG_MAP, "late", namespace) is None
        assert len(view.find(kinds.NODE, labels="nvidia.com/gpu.present=true")) == 8
    assert requests == []


def test_a_list_that_stays_down_is_waited_for_once(kube, monkeypatch):
    view, asked = wide(kube), []

    def down(_kube, _method, path, *_arguments, **_options):
        asked.append(path)
        raise ApiError("it answered with 503", "etcd is down", "", 503, is_transient=True)

    monkeypatch.setattr(client.Kube, "request", down)
    for namespace in NAMESPACES:
        with pytest.raises(ApiError, match="etcd is down"):
            view.get(kinds.SERVICE_ACCOUNT, "ours", namespace)
    assert len(asked) == 1
