import contextlib
import http.server
import json
import socket
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.errors import Failure
from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Deadline, Run
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import client, conflicts, kinds, lock
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.connection import connect
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.ensure import ensure_applied
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube.wait import Timeout, Wait, still_there
from tests.support.cluster import edit, existing, scratch_namespace
from tests.support.running import eventually


@pytest.fixture
def scripted():
    """A server that gives these replies in turn; None drops the connection."""
    replies, seen = [], []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.path)
            status = replies.pop(0)
            if status is not None:
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps({"message": f"said {status}"}).encode())

        def log_message(self, *__):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        with connect({"host": f"http://127.0.0.1:{server.server_port}", "api_key": "key"}, Run()) as kube:
            yield kube, replies, seen
        server.shutdown()


def test_passing_faults_are_retried(scripted):
    kube, replies, seen = scripted
    replies += [200, 429, 503, None, 200]
    kube.request("GET", "/version")
    assert kube.request("GET", "/api") == {"message": "said 200"}
    assert seen.count("/api") == 4


@pytest.mark.parametrize(("status", "fix"), [(401, "Check the credentials"), (403, "rights"), (422, "said 422")])
def test_other_faults_fail_at_once(scripted, status, fix):
    kube, replies, seen = scripted
    replies += [status, 200]
    with pytest.raises(Failure, match=fix):
        kube.request("GET", "/api")
    assert len(seen) == 1


def test_an_address_where_nothing_listens_is_named(modules):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        host = f"https://127.0.0.1:{unused.getsockname()[1]}"
        message = modules.refusal("kai_queue_info", host=host, api_key="key")
    assert f"cannot reach the cluster at {host}" in message
    assert "Connection refused" in message


def test_tls_is_verified_unless_turned_off_and_then_warned_of(kube, modules, tmp_path):
    login = {"host": kube.configuration.host, "client_cert": tmp_path / "cert", "client_key": tmp_path / "key"}
    login["client_cert"].write_bytes(kube.configuration.login.credential().certificate)
    login["client_key"].write_bytes(kube.configuration.login.credential().key)
    assert "CERTIFICATE_VERIFY_FAILED" in modules.refusal("kai_queue_info", **login)
    assert "is not verified" in modules.run("kai_queue_info", validate_certs=False, **login)["warnings"][0]


def test_a_broken_kubeconfig_is_not_quoted(modules, tmp_path):
    (tmp_path / "config").write_text("users:\n- user: {token: hunter2\n  x: [")
    message = modules.refusal("kai_queue_info", kubeconfig=tmp_path / "config")
    assert "is not valid YAML" in message
    assert "hunter2" not in message


def test_an_explicit_token_replaces_the_kubeconfigs_login(lab, modules):
    assert "with 401" in modules.refusal("kai_queue_info", kubeconfig=lab.kubeconfig, api_key="not-a-token")


def test_impersonation_sends_every_group(lab):
    options = {"kubeconfig": str(lab.kubeconfig), "impersonate_user": "ann", "impersonate_groups": ["a", "b c"]}
    with connect(options, Run()) as kube:
        review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
        who = kube.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", review)["status"]["userInfo"]
    assert (who["username"], who["groups"]) == ("ann", ["a", "b c", "system:authenticated"])


def test_a_kubeconfigs_impersonation_limits_what_a_module_may_do(lab, modules, name):
    config = yaml.safe_load(lab.kubeconfig.read_text())
    config["users"][0]["user"]["as"] = "viewer"
    assert 'User "viewer" cannot' in modules.refusal("kai_queue", name=name, kubeconfig=config)


def test_no_key_is_ever_on_disk(lab, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    for __ in range(2):
        with connect({"kubeconfig": lab.kubeconfig.read_text()}, Run()) as kube:
            assert kube.get(kinds.NAMESPACE, "default")
            assert list(tmp_path.iterdir()) == []


def test_a_connection_outlives_another_with_the_same_certificates(lab):
    options = {"kubeconfig": str(lab.kubeconfig)}
    with contextlib.ExitStack() as first:
        first.enter_context(connect(options, Run()))
        with connect(options, Run()) as second:
            first.close()
            assert second.get(kinds.NAMESPACE, "default")


def test_an_explicit_host_survives_the_kubeconfigs_token_refresh(scripted):
    kube, replies, seen = scripted
    replies += [200, 200]
    kubeconfig = {
        "clusters": [{"name": "a", "cluster": {"server": "http://127.0.0.1:1"}}],
        "users": [{"name": "a", "user": {"token": "key"}}],
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "current-context": "a",
    }
    with connect({"kubeconfig": kubeconfig, "host": kube.configuration.host}, Run()) as moved:
        for path in ("/one", "/two"):
            moved.request("GET", path)
    assert seen == ["/one", "/two"]


def test_lists_are_paged(kube, monkeypatch):
    monkeypatch.setattr(client, "_PAGE_SIZE", 2)
    assert len(kube.find(kinds.NODE)) == 9


def test_apply_keeps_other_writers_fields(kube, name):
    manifest = kinds.CONFIG_MAP.new(name, "default", data={"ours": "1"})
    with existing(kube, kinds.CONFIG_MAP, {**manifest, "data": {"ours": "0", "theirs": "2"}}):
        first, second = Run(), Run()
        for run in (first, second):
            ensure_applied(kube, run, kinds.CONFIG_MAP, manifest)
        assert kube.get(kinds.CONFIG_MAP, name, "default")["data"] == {"ours": "1", "theirs": "2"}
    assert (len(first.changes), second.changes) == (1, [])


def test_a_wait_watches_and_reports(kube, audit, name):
    with scratch_namespace(kube, name):
        item = kube.create(kinds.CONFIG_MAP, kinds.CONFIG_MAP.new("late", name))
        with pytest.raises(Timeout, match=rf"after 0.2 s: {name}/late still there.\nbecause"):
            Wait(Run(), "it", Deadline(0.2), lambda: "because").watch(
                kube, kinds.CONFIG_MAP, name, still_there, name="late"
            )
        with audit.requests() as requests:
            run = Run(show=lambda _line: kube.delete(kinds.CONFIG_MAP, item))
            Wait(run, "it", Deadline(60)).watch(kube, kinds.CONFIG_MAP, name, still_there, name="late")
    assert [verb for verb, __ in requests].count("list") == 1


def test_a_lock_has_one_holder_at_a_time(lab, kube, name):
    inside, most = [], []

    def work(__):
        with connect({"kubeconfig": str(lab.kubeconfig)}, Run()) as own, lock.locked(own, Run(), name, Deadline(60)):
            inside.append(1)
            own.get(kinds.NAMESPACE, "default")
            most.append(len(inside))
            inside.pop()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(8)))
    assert most == [1] * 8
    assert kube.get(kinds.LEASE, name, "gpufleet-system") is None


def test_a_killed_runs_lock_expires_and_a_lost_lock_stops_writes(lab, kube, name, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 1)
    with connect({"kubeconfig": str(lab.kubeconfig)}, Run()) as own, lock.locked(own, Run(), name, Deadline(60)):
        edit(kube, kinds.LEASE, name, {"spec": {"holderIdentity": "a run that is then killed"}}, "gpufleet-system")

        def is_stopped():
            try:
                own.delete(kinds.CONFIG_MAP, kinds.CONFIG_MAP.new(name, "default"))
            except Failure as failure:
                return "another run took over" in str(failure)

        assert eventually(is_stopped)
    progress = []
    with lock.locked(kube, Run(show=progress.append), name, Deadline(60)):
        assert "held by a run that is then killed" in progress[0]


@pytest.mark.parametrize("write", ["patch", "replace"])
def test_an_object_that_another_run_deletes_between_read_and_write_is_read_again(kube, name, write):
    kube.create(kinds.CONFIG_MAP, kinds.CONFIG_MAP.new(name, "default"))
    reads = []

    def attempt():
        reads.append(live := kube.get(kinds.CONFIG_MAP, name, "default"))
        if live:
            kube.delete(kinds.CONFIG_MAP, live)
            changes = {"data": {"a": "b"}}
            arguments = (live, changes) if write == "patch" else ({**kinds.CONFIG_MAP.new(name, "default"), **changes},)
            getattr(kube, write)(kinds.CONFIG_MAP, *arguments)

    conflicts.retry_conflicts(attempt)
    assert [live is not None for live in reads] == [True, False]
