"""A user's first hour, outside the checkout and in a virtual environment of their own."""

import os
import re
import shutil
import subprocess
import sys
import tarfile

import pytest
import yaml

from lab.layout import TOOLS
from lab.tools import _download
from tests.support.cluster import kubectl, lab_chart
from tests.support.running import ROOT, Finished, call

NEWEST_PYTHON = "3.13"
"""Raise it when the newest ansible-core needs a later one, or pip quietly takes an older ansible-core."""


def environment(python, folder, *packages):
    call(python, "-m", "venv", folder)
    call(folder / "bin/pip", "install", *packages)
    return folder / "bin"


class User:
    """Has ansible-core and a kubeconfig, and nothing else."""

    def __init__(self, lab, home, python, core):
        self.home, self.bin = home, environment(python, home / "venv", core)
        self.installed = home / ".ansible/collections/ansible_collections/gpufleet/tenancy"
        self._env = {"PATH": str(self.bin), "HOME": str(home), "KUBECONFIG": str(lab.kubeconfig), "LANG": "C.UTF-8"}

    def install(self, source):
        shutil.rmtree(self.home / ".ansible", ignore_errors=True)
        with_git = {**self._env, "PATH": os.pathsep.join([str(self.bin), os.defpath])}
        call(self.bin / "ansible-galaxy", "collection", "install", source, env=with_git, cwd=self.home)
        paths = [path for path in self.installed.rglob("*") if path.is_file()]
        return {str(path.relative_to(self.installed)) for path in paths}

    def play(self, playbook, *arguments):
        command = [self.bin / "ansible-playbook", "-i", "hosts.yml", f"gpufleet.tenancy.{playbook}", *arguments]
        done = subprocess.run(
            command,
            cwd=self.home,
            env=self._env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=600,
            check=False,
        )
        return Finished(done.returncode, done.stdout + done.stderr)


@pytest.fixture(scope="module")
def newest_python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("python")
    _download(folder, [f"python={NEWEST_PYTHON}"])
    return folder / "bin/python"


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """A tarball and a Git URL, both of the files as they are now and not of the last commit."""
    folder = tmp_path_factory.mktemp("sources")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", f"--git-dir={folder}/repository"]
    call("git", "init", "--bare", folder / "repository")
    call(*git, f"--work-tree={ROOT}", "add", "--all", cwd=ROOT)
    call(*git, f"--work-tree={ROOT}", "commit", "--no-gpg-sign", "--message=Snapshot", cwd=ROOT)
    call("git", "clone", "repository", "clone", cwd=folder)
    call("ansible-galaxy", "collection", "build", "clone", cwd=folder)
    return next(folder.glob("*.tar.gz")), f"git+file://{folder}/repository"


def test_the_tarball_holds_the_product_and_nothing_from_the_workbench(tarball):
    with tarfile.open(tarball) as archive:
        members = archive.getnames()
    folders = {member.partition("/")[0] for member in members if "/" in member}
    assert folders == {"docs", "examples", "inventories", "meta", "playbooks", "plugins", "roles"}
    assert [each for each in members if re.search(r"(^|/)(\.|kubeconfigs|__pycache__)|^inventories/lab", each)] == []


@pytest.mark.release
@pytest.mark.parametrize("age", ["oldest", "newest"])
def test_installing_and_following_the_errors_ends_in_a_tenant(request, age, lab, sources, tenants, name, tmp_path):
    if age == "oldest":
        user, helm = User(lab, tmp_path, sys.executable, "ansible-core==2.19.0"), TOOLS / "bin/helm"
        floors = (ROOT / "requirements.txt").read_text().replace(">=", "==")
    else:
        user = User(lab, tmp_path, request.getfixturevalue("newest_python"), "ansible-core")
        helm, floors = TOOLS / "helm4/bin/helm", ""
    (tmp_path / "floors.txt").write_text(floors)
    tenants.names.add(name)
    shutil.copytree(ROOT / "examples/stacks", tmp_path / "stacks")
    tenant = {"tenant_trusted": True, "tenant_gpus": 2, "tenant_stacks": [{"name": "tools", "src": "stacks/tools"}]}
    inventory = {"tenants": {"vars": {"tenant_chart": lab_chart(lab)}, "hosts": {name: tenant}}}
    (tmp_path / "hosts.yml").write_text(yaml.safe_dump(inventory))
    tarball, git_url = sources

    from_tarball = user.install(tarball)
    advice = re.search(r"To install: (\S+ -m pip install [a-z ]*[a-z])", user.play("onboard_tenant").output)
    call(*advice[1].split(), "--constraint", tmp_path / "floors.txt")
    assert re.search(r"cannot find helm.*To install: curl ", user.play("onboard_tenant").text)
    assert tenants.info(name) is None
    (user.bin / "helm").symlink_to(helm)
    first = user.play("onboard_tenant").succeeded()
    assert first.recap[name]["changed"] == 1
    assert "welcome" in kubectl("get", "cm", "-n", "tools", kubeconfig=tmp_path / f"kubeconfigs/{name}.yaml").stdout

    assert user.install(git_url) == from_tarball
    second = user.play("onboard_tenant").succeeded()
    assert not second.changed
    audit = user.play("audit").succeeded()
    assert name in (tmp_path / "audit-reports/audit.html").read_text()
    last = user.play("offboard_tenant", "-e", f"tenant_name={name} tenant_confirm_delete={name}").succeeded()
    assert tenants.info(name) is None
    assert re.findall(r"\[[A-Z ]*WARNING\].*", first.output + second.output + audit.output + last.output) == []
    print(call(user.bin / "pip", "freeze"), call(helm, "version", "--short"))


@pytest.mark.release
def test_galaxy_importer_has_nothing_to_say(tarball, tmp_path):
    programs = environment(sys.executable, tmp_path / "venv", "galaxy-importer==0.4.44")
    user = {"PATH": os.pathsep.join([str(programs), os.defpath]), "HOME": str(tmp_path), "LANG": "C.UTF-8"}
    log = call(programs / "python", "-m", "galaxy_importer.main", tarball, env=user, cwd=tmp_path)
    assert "Importer processing completed successfully" in log
    # It exits with 0 after these too.
    complaints = re.findall(r"^(?:WARNING|ERROR).*", log, re.MULTILINE)
    assert not complaints, "\n".join(complaints)


def test_the_air_gap_tables_have_every_variable_for_a_chart_image_or_script_and_no_other():
    specs = [
        yaml.safe_load(path.read_text())["argument_specs"] for path in ROOT.glob("roles/*/meta/argument_specs.yml")
    ]
    variables = {variable for spec in specs for entry in spec.values() for variable in entry.get("options", {})}
    place = r"_(chart|chart_repositories|image|image_registry|pull_secrets?|installer|bundle|release_url)$"
    section = (ROOT / "docs/getting-started.md").read_text().partition("## Without internet")[2]
    listed = set(re.findall(r"`([a-z]+_[a-z_]+)`", section)) - {"ca_cert", "chart_repositories"}
    assert {variable for variable in variables if re.search(place, variable)} <= listed <= variables
