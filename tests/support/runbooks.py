"""The steps that a page of the manual shows, and a way to take them as its reader would."""

import os
import re
import subprocess
from typing import NamedTuple

import yaml

from ansible_collections.gpufleet.tenancy.plugins.module_utils._core.data import merge
from tests.support.running import ROOT, Finished


class Step(NamedTuple):
    language: str
    text: str


def tasks_of(page):
    """Each heading's code blocks, whatever their language."""
    __, *sections = re.split(r"(?m)^## ", "\n## \n" + (ROOT / "docs" / page).read_text())
    tasks = {
        section.partition("\n")[0]: [Step(*found) for found in re.findall(r"(?ms)^ *```(\w*)\n(.*?)^ *```", section)]
        for section in sections
    }
    return {heading: steps for heading, steps in tasks.items() if steps}


class Task:
    """One section's steps, which must be taken in order. `own` maps the page's example values to the reader's."""

    def __init__(self, steps, folder):
        self.left, self._folder = list(steps), folder

    def edit(self, own=None):
        """Add a YAML block to the file that its first line names."""
        text = self._next("yaml", own)
        path = self._folder / text.partition("\n")[0].removeprefix("# ")
        path.parent.mkdir(parents=True, exist_ok=True)
        before = yaml.safe_load(path.read_text()) if path.exists() else {}
        path.write_text(yaml.safe_dump(merge(before, yaml.safe_load(text)), sort_keys=False))

    def attempt(self, own=None, env=None):
        """Run a block of commands, up to the first that fails."""
        done = subprocess.run(
            ["sh", "-exc", self._next("sh", own)],
            cwd=self._folder,
            env={**os.environ, "ANSIBLE_NOCOLOR": "1", **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=900,
            check=False,
        )
        print(done.stderr, done.stdout)
        return Finished(done.returncode, done.stderr + done.stdout)

    def run(self, own=None, env=None):
        return self.attempt(own, env).succeeded()

    def _next(self, language, own):
        step = self.left.pop(0)
        assert step.language == language, step.text
        text = step.text
        for example, value in (own or {}).items():
            assert example in text
            text = text.replace(example, str(value))
        return text
