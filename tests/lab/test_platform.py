import json
import ssl
from urllib.error import HTTPError
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

import pytest

from tests.support.lab import Refused, eventually

INSTANCES = "namespaces/p-default/stackinstances"


class Platform:
    def __init__(self, lab):
        self.url, self.key = f"{lab.platform_url}/apis/management.loft.sh/v1", lab.platform_key
        self._opener = build_opener(
            ProxyHandler({}), HTTPSHandler(context=ssl.create_default_context(cafile=lab.ca_file))
        )

    def open(self, method, path, body=None):
        media = "merge-patch+json" if method == "PATCH" else "json"
        headers = {"Authorization": f"Bearer {self.key}", "Content-Type": f"application/{media}"}
        data = None if body is None else json.dumps(body).encode()
        try:
            return self._opener.open(Request(f"{self.url}/{path}", data, headers, method=method), timeout=30)
        except HTTPError as error:
            with error:
                raise Refused(json.load(error)["message"]) from None

    def __call__(self, method, path, body=None):
        with self.open(method, path, body) as response:
            return json.load(response)

    def settled(self, name, phase):
        """Watch an instance until its present generation has this phase."""
        with self.open("GET", f"{INSTANCES}?watch=true&fieldSelector=metadata.name={name}") as events:
            for instance in (json.loads(line)["object"] for line in events):
                status = instance["status"]
                if (status.get("observedGeneration"), status.get("phase")) == (
                    instance["metadata"]["generation"],
                    phase,
                ):
                    return status
        raise AssertionError("the watch ended")


@pytest.fixture
def platform(lab):
    return Platform(lab)


def task(name, kind="app", **fields):
    return {"name": name, kind: {"template": {"spec": {}}}, **fields}


def instance(name, tasks, steering=None, **template):
    annotations = {f"lab.gpufleet.io/{key}": value for key, value in (steering or {}).items()}
    spec = {"destination": {"cluster": {"name": "local"}}, "template": {"tasks": tasks, **template}}
    return {"metadata": {"name": name, "annotations": annotations}, "spec": spec}


def phases(status):
    return {entry["name"]: entry["phase"] for entry in status["tasks"]}


def test_a_stack_runs_publishes_orphans_and_goes(platform, name):
    first = task(
        "db", timeout="90m", outputs=[{"name": "key", "fromSecret": {"namespace": "a", "name": "b", "key": "c"}}]
    )
    published = [{"name": "dbKey", "fromTask": {"task": "db", "output": "key"}}]
    body = instance(
        name, [task("web", dependsOn=["db"]), first], {"output-key.db": "s3cret"}, publishedOutputs=published
    )
    created = platform("POST", INSTANCES, body)
    assert created["spec"]["template"]["tasks"][1]["timeout"] == "1h30m0s"
    assert "observedGeneration" not in created["status"]
    platform.settled(name, "Healthy")
    assert platform("GET", f"{INSTANCES}/{name}/outputs")["outputs"] == [
        {"name": "dbKey", "task": "db", "sensitive": True, "state": "Available", "value": "s3cret"}
    ]

    platform("PATCH", f"{INSTANCES}/{name}", {"spec": {"template": {"tasks": [first]}}})
    assert [orphan["taskName"] for orphan in platform.settled(name, "Healthy")["orphanedApplications"]] == ["web"]
    with pytest.raises(Refused, match="destination: field is immutable"):
        platform("PATCH", f"{INSTANCES}/{name}", {"spec": {"destination": {"cluster": {"name": "other"}}}})

    children = f"namespaces/p-default/appinstances?labelSelector=platform.vcluster.com/stack={name}"
    assert len(platform("GET", children)["items"]) == 2
    platform("DELETE", f"{INSTANCES}/{name}")
    eventually(lambda: not platform("GET", children)["items"])


def test_a_retry_reruns_an_argo_task_but_not_a_failed_app(platform, name):
    platform("POST", INSTANCES, instance(name, [task("helm"), task("argo", "argoCDApplication")], {"fail": "boom"}))
    child = platform.settled(name, "Degraded")["tasks"][0]["applicationName"]
    with platform.open("GET", f"namespaces/p-default/appinstances/{child}/log") as log:
        assert b"boom" in log.read()

    annotations = {"lab.gpufleet.io/fail": None, "platform.vcluster.com/stack-retry": "all"}
    platform("PATCH", f"{INSTANCES}/{name}", {"metadata": {"annotations": annotations}})
    eventually(
        lambda: phases(platform("GET", f"{INSTANCES}/{name}")["status"]) == {"helm": "Failed", "argo": "Healthy"}
    )
    assert not platform("DELETE", f"{INSTANCES}/{name}")["metadata"]["annotations"]


def test_a_missing_app_blocks_until_it_appears(platform, name):
    platform("POST", INSTANCES, instance(name, [{"name": "web", "app": {"templateRef": {"name": name}}}]))
    assert platform.settled(name, "Pending")["conditions"][0]["reason"] == "AppNotFound"
    platform("POST", "apps", {"metadata": {"name": name}, "spec": {}})
    assert phases(platform.settled(name, "Healthy")) == {"web": "Healthy"}
    platform("DELETE", f"{INSTANCES}/{name}")


@pytest.mark.parametrize(
    ("tasks", "fault"),
    [
        ([task(f"t{number}") for number in range(21)], "at most 20"),
        ([task("a", dependsOn=["b"]), task("b", dependsOn=["a"])], "cycle"),
        ([task("a", timeout="1d")], "invalid duration"),
    ],
)
def test_a_bad_stack_is_refused(platform, name, tasks, fault):
    with pytest.raises(Refused, match=fault):
        platform("POST", INSTANCES, instance(name, tasks))


def test_the_key_and_the_project_prefix_matter(lab, platform, name):
    assert platform("POST", "selves", {})["status"]["projectNamespacePrefix"] == "p-"
    with lab.platform_project_prefix(None):
        assert "projectNamespacePrefix" not in platform("POST", "selves", {})["status"]
        with pytest.raises(Refused, match='namespaces "p-default" not found'):
            platform("POST", INSTANCES, instance(name, [task("a")]))

    platform.key = "wrong"
    with pytest.raises(Refused, match="Unauthorized"):
        platform("GET", "apps")
    assert lab.platform_requests()[-1] == ("GET", "/kubernetes/management/apis/management.loft.sh/v1/apps")
