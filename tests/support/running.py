"""Ways to run the product: a module's function directly, or the real ansible-playbook."""

import importlib
import json
import os
import re
import subprocess
import time
import uuid
from dataclasses import dataclass
from pathlib import Path

import yaml
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.run import Run

ROOT = Path(__file__).parents[2]


def eventually(check, seconds=60):
    """The check's first true result."""
    end = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < end, f"still {result!r} after {seconds} s"
        time.sleep(0.1)
    return result


class Modules:
    """Calls a module as the action plugin does, without the second that Ansible takes to start."""

    def attempt(self, module, /, check_mode=False, **options):
        """The result, with its diff, plus `warnings` and `progress`."""
        operation = importlib.import_module(f"ansible_collections.gpufleet.tenancy.plugins.modules.{module}").OPERATION
        options = json.loads(json.dumps(options, default=str))
        checked = ArgumentSpecValidator(operation.options, **operation.rules).validate(options)
        assert checked.error_messages == []
        progress = []
        run = Run(check_mode=check_mode, show=progress.append)
        result = operation.perform(checked.validated_parameters, run, diff=True)
        return {**json.loads(json.dumps(result)), "warnings": run.redact(run.warnings), "progress": progress}

    def run(self, module, /, **options):
        result = self.attempt(module, **options)
        assert not result.get("failed"), result["msg"]
        return result

    def refusal(self, module, /, **options):
        """The message of a failure that changed nothing."""
        result = self.attempt(module, **options)
        assert result.get("failed"), result
        assert not result["changed"], result
        return result["msg"]


@dataclass
class Finished:
    code: int
    output: str

    @property
    def recap(self):
        """Each host's counts from the play recap."""
        lines = re.findall(r"^(\S+) +: (ok=.*)$", self.output, re.MULTILINE)
        return {host: {key: int(n) for key, n in re.findall(r"(\w+)=(\d+)", counts)} for host, counts in lines}

    @property
    def changed(self):
        """The hosts that changed. A tenant with nothing to do has no task, and so no line in the recap."""
        return {host for host, counts in self.recap.items() if counts["changed"]}

    @property
    def text(self):
        """The output without Ansible's line wrapping and quoting."""
        return " ".join(self.output.split()).replace("''", "'")

    def succeeded(self):
        assert self.code == 0, self.output
        return self


class Playbooks:
    def __init__(self, folder):
        self._folder = folder

    def start(self, *arguments, env=None, cwd=ROOT):
        return subprocess.Popen(
            ["ansible-playbook", *map(str, arguments)],
            cwd=cwd,
            env={**os.environ, "ANSIBLE_NOCOLOR": "1", **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def finish(self, process):
        try:
            output = process.communicate(timeout=600)[0]
        except subprocess.TimeoutExpired as expired:
            process.kill()
            end = (expired.output or b"")[-4000:].decode(errors="replace")
            raise AssertionError(f"The playbook still ran after {expired.timeout} s. Its output ends:\n{end}") from None
        return Finished(process.returncode, output)

    def run(self, *arguments, **options):
        return self.finish(self.start(*arguments, **options))

    def write(self, data):
        """A playbook, inventory or variables file."""
        path = self._folder / f"{uuid.uuid4().hex}.yml"
        path.write_text(yaml.safe_dump(data, sort_keys=False))
        return path

    def run_tasks(self, tasks, *arguments, env=None, **play):
        return self.run(
            self.write([{"hosts": "localhost", "gather_facts": False, **play, "tasks": tasks}]), *arguments, env=env
        )


def call(*command, **options):
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
