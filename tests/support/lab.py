"""Drives the lab with kubectl and Helm alone, so that its tests do not rest on the collection."""

import base64
import json
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import yaml

from lab import Lab


class Refused(Exception):
    """A command failed; the text is its standard error."""


def run(*command, stdin=None):
    result = subprocess.run(
        list(map(str, command)), input=stdin, capture_output=True, text=True, timeout=90, check=False
    )
    if result.returncode:
        raise Refused(result.stderr)
    return result.stdout


def eventually(check, seconds=60):
    """The first true result of a check, which may fail in the meantime."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if last := check():
                return last
        except (Refused, LookupError) as error:
            last = error
        assert time.monotonic() < deadline, f"still {last!r} after {seconds} s"
        time.sleep(0.2)


@dataclass
class Kubectl:
    lab: Lab
    kubeconfig: Path
    namespace: str = "default"

    def __call__(self, *arguments, stdin=None):
        connection = ["--kubeconfig", self.kubeconfig, "--cache-dir", self.lab.dir / "kubectl", "-n", self.namespace]
        return run(self.lab.tools / "bin/kubectl", *connection, *arguments, stdin=stdin)

    def get(self, *arguments):
        return json.loads(self("get", *arguments, "-o", "json"))

    def create(self, obj):
        return json.loads(self("create", "-f", "-", "-o", "json", stdin=json.dumps(obj)))

    def names(self, *arguments):
        return [item["metadata"]["name"] for item in self.get(*arguments)["items"]]

    def warnings(self, name):
        events = self.get("events", "--field-selector", f"involvedObject.name={name},type=Warning")["items"]
        return "\n".join(f"{event['reason']}: {event['message']}" for event in events)

    def secret(self, name, key):
        return base64.b64decode(self.get("secret", name)["data"][key]).decode()


def pod(name, *, labels=None, annotations=None, container=None, **spec):
    containers = [{"name": "main", "image": "none", **(container or {})}]
    metadata = {"name": name, "labels": labels, "annotations": annotations}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": containers, **spec}}


@dataclass
class VCluster:
    """A release of the chart, named like its namespace."""

    host: Kubectl
    folder: Path

    @property
    def name(self):
        return self.host.namespace

    def helm(self, *arguments, stdin=None):
        lab = self.host.lab
        connection = ["--kubeconfig", lab.kubeconfig, "-n", self.name, "--repository-cache", self.folder]
        return run(lab.tools / "bin/helm", *connection, *arguments, stdin=stdin)

    def install(self, values):
        lab = self.host.lab
        chart = [f"{lab.charts_url}/vcluster-0.36.1.tgz", "--ca-file", lab.ca_file]
        self.helm("upgrade", "--install", "--create-namespace", self.name, *chart, "-f", "-", stdin=yaml.dump(values))

    def node_port(self):
        node = eventually(lambda: self.host.get("pod", f"{self.name}-0")["status"]["hostIP"])
        return f"https://{node}:{self.host.get('service', self.name)['spec']['ports'][0]['nodePort']}"

    def client(self, server):
        """kubectl with the exported kubeconfig, pointed at this server."""
        config = yaml.safe_load(eventually(lambda: self.host.secret(f"vc-{self.name}", "config")))
        config["clusters"][0]["cluster"]["server"] = server
        path = self.folder / f"{self.name}.yaml"
        path.write_text(yaml.dump(config))
        return Kubectl(self.host.lab, path)

    def remove(self):
        self.helm("uninstall", self.name, "--ignore-not-found")
        self.host("delete", "namespace", self.name, "--wait=false")
