"""Internal: a module's options and function, runnable as a module or inside the Ansible process."""

from __future__ import annotations

import contextlib
import importlib.util
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Callable

from ansible.module_utils.basic import AnsibleModule, missing_required_lib

from .data import Object
from .errors import Failure, without_long_words
from .lifeline import end_with_caller
from .run import Run


@dataclass(frozen=True)
class Operation:
    options: Object
    function: Callable[[Object, Run], Object]
    subject: str
    """The start of every error message. It may name options, as in "Queue {name}"."""
    rules: Object = field(default_factory=dict)
    """Ansible's rules between options, such as required_if."""
    libraries: Sequence[str] = ("kubernetes", "tenacity", "yaml")

    def perform(self, params: Object, run: Run, *, diff: bool) -> Object:
        """Call the function and shape its result, or its failure, for Ansible."""
        run.conceal(*secret_values(self.options, params))
        try:
            check_libraries(self.libraries)
            result = self.function(params, run)
        except Failure as failure:
            subject = self.subject.format_map({key: str(value)[:80] for key, value in params.items()})
            message = without_long_words(run.redact(f"{subject}: {failure}"))
            result = {**failure.result, "failed": True, "msg": message}
        result["changed"] = bool(run.changes)
        if diff and run.changes:
            result["diff"] = run.diff()
        return result

    def main(self) -> None:
        end_with_caller()
        module = _NoLogModule(argument_spec=self.options, supports_check_mode=True, **self.rules)
        if not module._keep_remote_files:
            _remove_payload()
        run = Run(check_mode=module.check_mode)
        result = self.perform(module.params, run, diff=module._diff)
        for warning in run.redact(run.warnings):
            module.warn(warning)
        if result.pop("failed", False):
            module.fail_json(**result)
        module.exit_json(**result, invocation={})


def check_libraries(libraries: Sequence[str]) -> None:
    missing = [name for name in libraries if importlib.util.find_spec(name) is None]
    if missing:
        packages = " ".join("pyyaml" if name == "yaml" else name for name in missing)
        raise Failure(missing_required_lib(packages), f"To install: {sys.executable} -m pip install {packages}")


class _NoLogModule(AnsibleModule):
    """An AnsibleModule that keeps its options out of syslog and -vvv: free-form ones (Helm values) may hold secrets."""

    def log(self, msg: str, log_args: Any = None) -> None:
        pass

    def fail_json(self, msg: str, **result: Any) -> Any:
        super().fail_json(msg, **{**result, "invocation": {}})


def _remove_payload() -> None:
    """Delete the file that brought this module and its options here. Ansible does so only if the task ends."""
    script = Path(traceback.extract_stack()[0].filename)
    if script.name.startswith("AnsiballZ_"):
        # After become to another user than root, the file is not ours to delete.
        with contextlib.suppress(OSError):
            script.unlink()


def secret_values(options: Object, params: Mapping[str, Any]) -> Iterator[str]:
    """Yield the text in every no_log option, at any depth."""
    for name, option in options.items():
        for value in (params.get(key) for key in (name, *option.get("aliases", ()))):
            if option.get("no_log"):
                yield from texts(value)
            elif "options" in option:
                for item in value if isinstance(value, list) else [value]:
                    if isinstance(item, Mapping):
                        yield from secret_values(option["options"], item)


def texts(data: Any) -> Iterator[str]:
    if isinstance(data, (Mapping, list)):
        for item in data.values() if isinstance(data, Mapping) else data:
            yield from texts(item)
    elif data and not isinstance(data, bool):
        yield str(data)
