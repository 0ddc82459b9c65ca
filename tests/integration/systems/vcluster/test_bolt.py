"""A snapshot of embedded etcd is etcd's own file. The lab's etcd makes one."""

import base64
import json

from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.vcluster.bolt import current_keys
from tests.support.cluster import kubectl
from tests.support.running import call


def test_the_file_gives_the_keys_that_etcd_gives(lab, lab_environment, name, tmp_path):
    def etcdctl(*arguments):
        return call(str(lab.tools / "bin/etcdctl"), "--endpoints=unix://etcd:0", *arguments, cwd=lab.dir, env={})

    kubectl("create", "configmap", name)
    kubectl("delete", "configmap", name)
    etcdctl("snapshot", "save", str(tmp_path / "db"))
    revision = json.loads(etcdctl("snapshot", "status", str(tmp_path / "db"), "--write-out=json"))["revision"]
    listed = json.loads(etcdctl("get", "--prefix", "/", f"--rev={revision}", "--write-out=json"))["kvs"]
    wanted = {base64.b64decode(each["key"]).decode(): base64.b64decode(each["value"]) for each in listed}

    found = current_keys((tmp_path / "db").read_bytes())
    assert {key: value for key, value in found.items() if key.startswith("/")} == wanted
    assert len(wanted) > 200
    assert f"/registry/configmaps/default/{name}" not in found
