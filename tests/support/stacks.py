"""Small Stacks, written as data."""

import json
import os
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run

API = "management.loft.sh/v1"
NO_CLUSTER = SimpleNamespace(run=Run())
HELMS = [pytest.param("bin/helm", id="Helm 3", marks=pytest.mark.soak), pytest.param("helm4/bin/helm", id="Helm 4")]


def document(kind, name, /, **spec):
    return {"apiVersion": API, "kind": kind, "metadata": {"name": name}, "spec": spec}


def template(*tasks, name="demo", **spec):
    return document("StackTemplate", name, tasks=list(tasks), **spec)


def parameter(variable, kind="string", **rules):
    return {"variable": variable, "type": kind, **rules}


def inline(name, manifests=None, *, namespace="demo", needs=(), spec=None, config=None, **fields):
    config = config or {"manifests": manifests or config_map(name, key="value")}
    app = {"template": {"spec": {"defaultNamespace": namespace, "config": config, **(spec or {})}}}
    return {"name": name, "dependsOn": list(needs), "app": app, **fields}


def referring(name, app, *, needs=(), parameters=None, kind="app", **fields):
    body = {"templateRef": {"name": app}, "parameters": parameters or {}}
    return {"name": name, "dependsOn": list(needs), kind: body, **fields}


def blueprint(namespace, *, automated=True, **steering):
    annotations = {f"lab.gpufleet.io/{key.replace('_', '-')}": str(value) for key, value in steering.items()}
    spec = {
        "source": {"repoURL": "https://git.invalid/web", "path": "chart", "targetRevision": "{{ .Values.revision }}"},
        "destination": {"name": "overwritten", "namespace": namespace},
        "syncPolicy": {"automated": {}} if automated else {},
    }
    return document(
        "ArgoCDApplicationTemplate",
        "web",
        parameters=[parameter("revision", defaultValue="main")],
        template={"metadata": {"annotations": annotations}, "spec": spec},
    )


def web(**fields):
    return referring("web", "web", kind="argoCDApplication", **fields)


def config_map(name, /, **data):
    """Each value is put in as it is, so it may be a template."""
    lines = "".join(f"  {key}: {value}\n" for key, value in data.items())
    return f"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n{lines}"


def _pod(name, steering, **spec):
    annotations = {f"lab.gpufleet.io/{key.replace('_', '-')}": str(value) for key, value in steering.items()}
    return {
        "metadata": {"labels": {"app": name}, "annotations": annotations},
        "spec": {"containers": [{"name": "main", "image": "example"}], **spec},
    }


def _manifest(version, kind, metadata, spec):
    return yaml.safe_dump({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}, width=1000)


def deployment(name, **steering):
    spec = {"selector": {"matchLabels": {"app": name}}, "template": _pod(name, steering)}
    return _manifest("apps/v1", "Deployment", {"name": name}, spec)


def job(name, *, hook=None, spec=None, **steering):
    metadata = {"name": name, "annotations": {"helm.sh/hook": hook} if hook else {}}
    body = {"backoffLimit": 0, "template": _pod(name, steering, restartPolicy="Never"), **(spec or {})}
    return _manifest("batch/v1", "Job", metadata, body)


def claim(name, *, annotations=None, mode="ReadWriteOnce"):
    spec = {"accessModes": [mode], "resources": {"requests": {"storage": "1Gi"}}}
    return _manifest("v1", "PersistentVolumeClaim", {"name": name, "annotations": annotations or {}}, spec)


def joined(*manifests):
    """One text from manifests that are text or data."""
    return "\n---\n".join(each if isinstance(each, str) else json.dumps(each) for each in manifests)


def from_config_map(output, name, key="key", namespace="demo"):
    source = {"apiVersion": "v1", "kind": "ConfigMap", "namespace": namespace, "name": name}
    return {"name": output, "fromResource": {**source, "jsonPath": f"{{.data.{key}}}"}}


def from_secret(output, name, key="key", namespace="demo"):
    return {"name": output, "fromSecret": {"namespace": namespace, "name": name, "key": key}}


def published(name, task, output=None):
    return {"name": name, "fromTask": {"task": task, "output": output or name}}


def write(folder, *documents):
    path = folder / "stack.yaml"
    path.write_text(yaml.safe_dump_all(documents, sort_keys=False))
    return path


def write_chart(folder, name, manifests, version="1.0.0", **files):
    chart = folder / name
    contents = {
        "Chart.yaml": f"apiVersion: v2\nname: {name}\nversion: {version}\n",
        "templates/all.yaml": manifests,
        **{f"{key}/all.yaml": text for key, text in files.items()},
    }
    for path, text in contents.items():
        (chart / path).parent.mkdir(parents=True, exist_ok=True)
        (chart / path).write_text(text)
    return chart


def sample(name):
    if "UPSTREAM_DIR" not in os.environ:
        pytest.skip("UPSTREAM_DIR does not name a folder with vCluster's samples")
    return Path(os.environ["UPSTREAM_DIR"], "stacks", name)
