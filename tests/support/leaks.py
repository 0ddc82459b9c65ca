"""Everywhere that a playbook could leave a secret: its output and artifacts, processes' arguments, temporary files."""

import base64
from pathlib import Path


class Traces:
    def __init__(self, folder):
        self._folder = folder
        self.temporary = folder / "temporary"
        self.temporary.mkdir(parents=True)
        self.arguments = folder / "arguments"
        self.environment = {
            "ANSIBLE_LOG_PATH": str(folder / "output"),
            "ANSIBLE_SHOW_CUSTOM_STATS": "1",
            "ANSIBLE_VERBOSITY": "3",
            "ANSIBLE_DIFF_ALWAYS": "1",
            "ANSIBLE_LOCAL_TEMP": str(self.temporary),
            "TMPDIR": str(self.temporary),
            "PYTHONPATH": str(Path(__file__).with_name("spying")),
            "SPY_LOG": str(self.arguments),
        }

    def keep(self, output):
        with (self._folder / "printed").open("a") as file:
            file.write(output)

    def of(self, secrets, *more_folders):
        """Each secret's name with each file that has it, as it is or as in a Kubernetes Secret."""
        files = [path for folder in (self._folder, *more_folders) for path in folder.rglob("*") if path.is_file()]
        contents = {path: path.read_bytes() for path in files}
        return [
            (name, str(path))
            for name, secret in secrets.items()
            for path, content in contents.items()
            if secret.encode() in content or base64.b64encode(secret.encode()) in content
        ]
