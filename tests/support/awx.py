"""A stand-in for AWX. It prepares jobs from the files in awx/ as AWX does, and the real ansible-runner runs them."""

import itertools
import json
import os
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import yaml
from jinja2.sandbox import ImmutableSandboxedEnvironment

from tests.support.running import ROOT, Finished

DEFINITIONS = {
    kind: {each["name"]: each for each in listed}
    for file in ("credential_types.yml", "templates.yml")
    for kind, listed in yaml.safe_load((ROOT / "awx" / file).read_text()).items()
    if kind != "site"
}


class Untrusted(yaml.SafeDumper):
    """AWX marks all text as !unsafe, keys included."""


Untrusted.add_representer(str, lambda dumper, text: dumper.represent_scalar("!unsafe", text))


@dataclass
class Job(Finished):
    artifacts: dict
    events: str
    left_on_disk: set


def questions(template):
    return {each["variable"]: each for each in template["related"].get("survey_spec", {}).get("spec", [])}


def defaults(template):
    return {name: each["default"] for name, each in questions(template).items() if "default" in each}


def accepted(template, answers):
    given = {**defaults(template), **answers}
    assert given.keys() <= questions(template).keys()
    for name, question in questions(template).items():
        assert name in given or not question["required"]
        if name in answers:
            assert isinstance(answers[name], str)
            assert answers[name] in question.get("choices", [answers[name]])
            assert question.get("min", 0) <= len(answers[name]) <= question.get("max", len(answers[name]))
    return given


def inject(type_name, inputs, folder):
    """The environment and the extra variables of one credential."""
    definition = DEFINITIONS["credential_types"][type_name]
    fields = {field["id"] for field in definition["inputs"]["fields"]}
    assert set(definition["inputs"].get("required", [])) <= inputs.keys() <= fields
    tower = SimpleNamespace(filename=SimpleNamespace())

    def render(node):
        if isinstance(node, dict):
            return {key: render(value) for key, value in node.items()}
        return ImmutableSandboxedEnvironment().from_string(node).render(tower=tower, **inputs)

    for label, content in render(definition["injectors"].get("file", {})).items():
        path = folder / f"{type_name} {label}"
        path.write_text(content)
        setattr(*((tower.filename, label.partition(".")[2]) if "." in label else (tower, "filename")), str(path))
    return render(definition["injectors"].get("env", {})), render(definition["injectors"].get("extra_vars", {}))


class Awx:
    def __init__(self, folder, collections, host, token, ca):
        self._folder, self._collections, self._host, self._token, self._ca = folder, collections, host, token, ca
        self._ids = itertools.count(1)
        self.variables = {}
        self.groups = {}
        """The inventory: each group's hosts, with their variables."""
        self.credentials = {}
        """The inputs of each attached credential, by its type."""

    def launch(self, name, /, job_type=None, **answers):
        template = DEFINITIONS["job_templates"][name]
        return self._run(template, accepted(template, answers), job_type)

    def launch_sliced(self, name, count):
        template = DEFINITIONS["job_templates"][name]
        assert template["ask_job_slice_count_on_launch"]
        workflow = {"awx_workflow_job_id": next(self._ids)}
        with ThreadPoolExecutor(count) as pool:
            return list(pool.map(lambda n: self._run(template, workflow, part=slice(n, None, count)), range(count)))

    def launch_workflow(self, name, /, approve, **answers):
        """The jobs that ran, by node. `approve` is given those so far."""
        workflow = DEFINITIONS["workflow_job_templates"][name]
        nodes = {node["identifier"]: node for node in workflow["related"]["workflow_nodes"]}
        children = {
            key: [child["identifier"] for child in node.get("related", {}).get("success_nodes", [])]
            for key, node in nodes.items()
        }
        given = {**accepted(workflow, answers), "awx_workflow_job_id": next(self._ids)}
        jobs, artifacts = {}, {}
        due = [key for key in nodes if not any(key in each for each in children.values())]
        while due:
            [key] = due
            if "unified_job_template" in nodes[key]:
                template = DEFINITIONS["job_templates"][nodes[key]["unified_job_template"]["name"]]
                extra = {**defaults(template), **artifacts, **given}
                jobs[key] = self._run(template, extra, nodes[key].get("job_type"))
                artifacts |= jobs[key].artifacts
                due = [] if jobs[key].code else children[key]
            else:
                due = children[key] if approve(jobs) else []
        return jobs

    def _run(self, template, extra, job_type=None, part=slice(None)):
        """In a new folder with a new checkout, all of which is gone afterwards."""
        assert job_type is None or template["ask_job_type_on_launch"]
        ident = next(self._ids)
        folder = self._folder / f"job-{ident}"
        for part_name in ("env", "inventory", "home", "tmp", "project"):
            (folder / part_name).mkdir(parents=True)
        for source in ("awx", "examples"):
            shutil.copytree(ROOT / source, folder / "project" / source, copy_function=shutil.copy)
        shutil.copy(ROOT / "ansible.cfg", folder / "project")
        script = folder / "inventory/hosts"
        script.write_text(f"#! /usr/bin/env python3\nprint({json.dumps(self._inventory(part))!r})\n")
        script.chmod(0o700)

        environment, arguments = self._credentials(folder / "env")
        arguments += ["-u", "root", "-vvv", f"--forks={template['forks']}"]
        arguments += ["--check"] * (job_type == "check") + ["--diff"] * template["diff_mode"]
        (folder / "env/cmdline").write_text(shlex.join(arguments))
        variables = {**yaml.safe_load(template["extra_vars"]), **extra, "awx_job_id": ident}
        (folder / "env/extravars").write_text(yaml.dump(variables, Dumper=Untrusted))
        environment |= {
            "PATH": os.environ["PATH"],
            "HOME": str(folder / "home"),
            "TMPDIR": str(folder / "tmp"),
            "LANG": "C.UTF-8",
            "ANSIBLE_COLLECTIONS_PATH": str(self._collections),
            "ANSIBLE_NOCOLOR": "1",
        }

        before = _files(folder)
        command = ["ansible-runner", "run", folder, "--ident=job", "--playbook", template["playbook"]]
        done = subprocess.run(
            command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=900, check=False
        )
        events = [json.loads(path.read_text()) for path in folder.glob("artifacts/job/job_events/*.json")]
        stats = next((event["event_data"] for event in events if event["event"] == "playbook_on_stats"), {})
        left = _files(folder) - before
        shutil.rmtree(folder)
        return Job(done.returncode, done.stdout + done.stderr, stats.get("artifact_data"), json.dumps(events), left)

    def _inventory(self, part):
        variables = {name: own for hosts in self.groups.values() for name, own in hosts.items()}
        seen = sorted(variables)[part]
        members = {group: [name for name in seen if name in hosts] for group, hosts in self.groups.items()}
        return {
            "all": {"vars": self.variables, "hosts": [], "children": list(self.groups)},
            **{group: {"hosts": hosts} for group, hosts in members.items() if hosts},
            "_meta": {"hostvars": {name: variables[name] for name in seen}},
        }

    def _credentials(self, folder):
        (folder / "ca").write_text(self._ca)
        environment = {
            "K8S_AUTH_HOST": self._host,
            "K8S_AUTH_API_KEY": self._token,
            "K8S_AUTH_VERIFY_SSL": "True",
            "K8S_AUTH_SSL_CA_CERT": str(folder / "ca"),
        }
        arguments = []
        for type_name, inputs in self.credentials.items():
            more, variables = inject(type_name, inputs, folder)
            environment |= more
            if variables:
                (folder / type_name).write_text(yaml.dump(variables, Dumper=Untrusted))
                arguments += ["-e", f"@{folder / type_name}"]
        return environment, arguments


def _files(folder: Path):
    return {str(path.relative_to(folder)) for path in (folder / "project").rglob("*") if path.is_file()}
