"""What can be known about awx/ without running a job."""

import hashlib
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
import yaml
from awxkit.api import get_registered_page, resources
from awxkit.api.pages.api import EXPORTABLE_RESOURCES
from awxkit.api.utils import freeze
from awxkit.yaml_file import Loader

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.variables import read_given
from ansible_collections.gpufleet.tenancy.plugins.module_utils._systems.runai.options import with_environment
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.input.variables import PREFIX, SETTINGS
from ansible_collections.gpufleet.tenancy.plugins.module_utils._tenant.layers import SPEC
from lab.layout import TOOLS
from tests.support.awx import DEFINITIONS, inject, questions
from tests.support.running import ROOT, call

TEMPLATES = DEFINITIONS["job_templates"]
NAMING = [name for name, template in TEMPLATES.items() if "tenant_name" in questions(template)]
# awxkit makes an object's key from the fields that AWX 24.6.1 sends, and these are not among them.
NOT_SENT = {"inventory_source": {"organization"}}
# A second import replaces each object at its own address, where AWX no longer takes the parent from the path.
REQUIRED_IN_AN_UPDATE = {
    "credential_type": {"name", "kind"},
    "execution_environment": {"name", "image"},
    "project": {"name"},
    "inventory": {"name", "organization"},
    "inventory_source": {"name", "inventory"},
    "job_template": {"name"},
    "schedule": {"name", "rrule", "unified_job_template"},
    "workflow_job_template": {"name"},
    "workflow_job_template_node": set(),
}


def test_the_image_gets_the_libraries_that_the_collection_lists(build_context, image_collections, tmp_path):
    introspect = [sys.executable, build_context / "_build/scripts/introspect.py", "introspect", image_collections]
    call(*introspect, f"--write-pip={tmp_path}/pip.txt")
    listed, found = (
        {line.split()[0] for line in path.read_text().splitlines() if line and not line.startswith("#")}
        for path in (ROOT / "requirements.txt", tmp_path / "pip.txt")
    )
    # ansible-builder leaves out what ansible-core brings.
    assert {line.partition(">")[0] for line in listed - found} <= {"pyyaml"}


def test_the_image_gets_helm_only_if_its_checksum_matches(lab_environment, build_context, tmp_path):
    [recipe] = [path.read_text() for path in build_context.glob("*file")]
    assert "ARG HELM_VERSION=4.2.0" in recipe
    assert "COPY _build/helm/install-helm /tmp/install-helm\nRUN sh /tmp/install-helm" in recipe
    system = "linux-" + {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
    release = tmp_path / f"helm-v4.2.0-{system}.tar.gz"
    with tarfile.open(release, "w:gz", compresslevel=0, dereference=True) as archive:
        archive.add(TOOLS / "helm4/bin/helm", f"{system}/helm")
    checksum = tmp_path / f"{release.name}.sha256sum"
    install = ["sh", build_context / "_build/helm/install-helm", tmp_path.as_uri(), "4.2.0", tmp_path]

    checksum.write_text(f"{'0' * 64}  {release.name}\n")
    assert b"FAILED" in subprocess.run(install, capture_output=True, check=False).stdout
    assert not (tmp_path / "helm").exists()
    checksum.write_text(f"{hashlib.sha256(release.read_bytes()).hexdigest()}  {release.name}\n")
    assert "v4.2.0" in call(*install)


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_template_runs_the_images_playbook_and_not_the_checkouts(name):
    [entry] = yaml.safe_load((ROOT / TEMPLATES[name]["playbook"]).read_text())
    collection, __, playbook = entry["ansible.builtin.import_playbook"].rpartition(".")
    assert collection == "gpufleet.tenancy"
    assert (ROOT / f"playbooks/{playbook}.yml").is_file()


@pytest.mark.parametrize("name", NAMING)
def test_a_template_that_names_a_tenant_is_not_sliced_and_overrides_nothing_unasked(name):
    assert not {"job_slice_count", "ask_job_slice_count_on_launch"} & TEMPLATES[name].keys()
    assert [variable for variable, question in questions(TEMPLATES[name]).items() if "default" in question] == []


def test_every_tenant_question_and_choice_is_one_that_the_role_takes():
    table = {**SPEC, **SETTINGS}
    for variable, question in questions(TEMPLATES["Onboard a tenant"]).items():
        assert variable.removeprefix("tenant_") in table
        for choice in question.get("choices", []):
            assert len(read_given(PREFIX, table, {variable: choice})) == 1


@pytest.mark.parametrize("name", DEFINITIONS["credential_types"])
def test_every_field_of_a_credential_is_injected_and_a_secret_one_is_marked(name, tmp_path):
    fields = DEFINITIONS["credential_types"][name]["inputs"]["fields"]
    injected = str(inject(name, {field["id"]: f"<{field['id']}>" for field in fields}, tmp_path))
    injected += "".join(path.read_text() for path in tmp_path.iterdir() if str(path) in injected)
    for field in fields:
        assert f"<{field['id']}>" in injected
        endings = ("token", "password", "passphrase", "secret", "key", "client_cert")
        assert field.get("secret", False) == field["id"].endswith(endings)


def test_the_runai_credential_is_a_login_that_the_modules_read(tmp_path):
    login = {"url": "https://runai.example.com", "client_id": "awx", "client_secret": "s3cret", "ca_cert": "PEM"}
    found = with_environment({}, inject("NVIDIA Run:ai", login, tmp_path)[0])
    found["runai_ca_cert"] = Path(found["runai_ca_cert"]).read_text()
    assert found == {f"runai_{field}": value for field, value in login.items()}


def mappings(node):
    if isinstance(node, dict):
        yield node
        node = list(node.values())
    for child in node if isinstance(node, list) else []:
        yield from mappings(child)


@pytest.mark.parametrize("file", ["credential_types.yml", "templates.yml"])
def test_awxkit_can_follow_every_reference_and_update_every_object(file):
    """Its import skips what it does not know, and leaves a reference that it cannot find empty."""
    with (ROOT / "awx" / file).open() as stream:
        assets = yaml.load(stream, Loader=Loader)
    assert assets.keys() - {"site"} <= set(EXPORTABLE_RESOURCES)
    objects = [each for each in mappings(assets) if "natural_key" in each]
    for each in objects:
        assert all(each["natural_key"][field] == each[field] for field in each["natural_key"].keys() & each.keys())
        assert each.keys() >= REQUIRED_IN_AN_UPDATE[each["natural_key"]["type"]]
    defined = {freeze(each["natural_key"]) for each in objects}
    assert len(defined) == len(objects)

    for key in [each for each in mappings(assets) if "type" in each and not {"variable", "id"} & each.keys()]:
        page = get_registered_page(getattr(resources, key["type"]).replace(r"\d+", "1"))
        assert key.keys() == {"type", *page.NATURAL_KEY} - NOT_SENT.get(key["type"], set())
        assert freeze(key) in defined or key["type"] in ("organization", "credential", "credential_type")


def test_the_example_inventory_syncs_without_its_vault_password_and_a_job_reads_its_secrets(tmp_path):
    """AWX refuses a Vault credential on an inventory source. It keeps the sync's JSON, and gives jobs a script."""
    inventory = shutil.copytree(ROOT / "inventories/example", tmp_path / "inventory")
    folder, password, script = inventory / "group_vars/all", tmp_path / "password", tmp_path / "hosts"
    password.write_text("the-password")
    plain = {**os.environ, "ANSIBLE_INVENTORY_UNPARSED_FAILED": "true"}
    with_vault = {**plain, "ANSIBLE_VAULT_PASSWORD_FILE": str(password)}
    for command in re.findall(r"(?m)^# +(ansible-vault .*)$", (folder / "site.yml").read_text()):
        call("sh", "-c", f"printf the-secret | {command}", cwd=folder, env=with_vault)

    synced = call("ansible-inventory", "--list", "--export", "-i", inventory, cwd=tmp_path, env=plain)
    assert "the-secret" not in synced
    script.write_text(f"#!/bin/sh\ncat <<'END'\n{synced}\nEND\n")
    script.chmod(0o700)
    message = json.dumps({"msg": "{{ ansible_become_password }} and {{ tenant_licence.access_key }}"})
    job = call("ansible", "bank", "-i", script, "-m", "debug", "-a", message, cwd=tmp_path, env=with_vault)
    assert "the-secret and the-secret" in job
