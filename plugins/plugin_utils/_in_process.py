"""Internal: the action behind every module. On a local connection it calls the module's function directly.

That saves packing, copying and starting a module for each task, and Ansible's forks inherit the imports.
"""

from __future__ import annotations

import contextlib
import gc
import json
import multiprocessing
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.module_utils.common import parameters
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.module_utils.errors import UnsupportedError
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils._core.data import Object
from ..module_utils._core.lifeline import LIFELINE_VARIABLE, end_group_with_parent, hold_lifeline
from ..module_utils._core.operation import Operation, secret_values
from ..module_utils._core.run import Run

try:
    from ansible.module_utils.secrets import register_secret
except ImportError:
    register_secret = None

display = Display()

# Ansible forks for each task. A full garbage collection there would copy every page shared with the parent.
os.register_at_fork(after_in_child=gc.freeze)
# Parsing a long list makes many objects and no garbage, and by default starts a collection after every 700.
os.register_at_fork(after_in_child=lambda: gc.set_threshold(50_000))


class InProcessAction(ActionBase):
    operation: Operation

    _supports_check_mode = True
    _supports_async = True

    def run(self, tmp: str | None = None, task_vars: Object | None = None) -> Object:
        self._begin(tmp, task_vars)
        if self._connection.transport != "local" or self._connection.become or self._task.async_val:
            return self._run_as_module(task_vars)
        with self._as_a_module_would_start():
            return self._perform((task_vars or {}).get("inventory_hostname", ""))

    def _begin(self, tmp: str | None, task_vars: Object | None) -> None:
        """Tie this worker to the playbook's process, and keep what relative paths meant in the user's shell."""
        super().run(tmp, task_vars)
        if playbook := multiprocessing.parent_process():
            end_group_with_parent(playbook.pid)
        os.environ["PWD"] = str(Path.cwd())
        if paths := os.environ.get("KUBECONFIG"):
            os.environ["KUBECONFIG"] = os.pathsep.join(
                path if path[:1] in ("", "~") else str(Path(path).absolute()) for path in paths.split(os.pathsep)
            )

    def _run_as_module(self, task_vars: Object | None) -> Object:
        # With poll: 0, the job is meant to outlive its task.
        if self._task.async_val and self._task.poll and self._connection.transport == "local":
            lifeline = {LIFELINE_VARIABLE: hold_lifeline(Path(constants.DEFAULT_LOCAL_TMP))}
            self._task.environment = [*(self._task.environment or []), lifeline]
        wrap_async = self._task.async_val and not self._connection.has_native_async
        return dict(self._execute_module(task_vars=task_vars, wrap_async=wrap_async))

    def _perform(self, host: str, arguments: Object | None = None) -> Object:
        # Round-trip through JSON, as an ordinary module call does, so that no text stays marked as a template.
        arguments = json.loads(json.dumps(arguments or self._task.args, default=_as_text))
        checked = ArgumentSpecValidator(self.operation.options, **self.operation.rules).validate(arguments)
        secrets = set(secret_values(self.operation.options, arguments))
        if checked.error_messages:
            unsupported = isinstance(checked.errors[0], UnsupportedError)
            prefix = f"Unsupported parameters for ({self._task.action}) module: " if unsupported else ""
            return _without(secrets, {"failed": True, "msg": prefix + checked.errors.msg})

        run = Run(check_mode=bool(self._task.check_mode), shared_folder=Path(constants.DEFAULT_LOCAL_TMP))
        run.task = str(self._task._uuid)
        if not self._task.no_log:
            run.show = lambda line: display.display(f"  [{host}] {line}")
        result = self.operation.perform(checked.validated_parameters, run, diff=bool(self._task.diff))
        for warning in run.redact(run.warnings):
            display.warning(warning)
        return _without(secrets, json.loads(json.dumps(result)))

    @contextlib.contextmanager
    def _as_a_module_would_start(self) -> Iterator[None]:
        """Switch temporarily to the task's environment and the playbook's folder."""
        environment: Object = {}
        self._compute_environment_string(environment)
        outer_environment, outer_folder = dict(os.environ), Path.cwd()
        os.environ.update({key: str(value) for key, value in environment.items()})
        os.chdir(self._loader.get_basedir())
        try:
            yield
        finally:
            os.chdir(outer_folder)
            os.environ.clear()
            os.environ.update(outer_environment)


def action_for(operation: Operation) -> type[InProcessAction]:
    return type("ActionModule", (InProcessAction,), {"operation": operation})


def _as_text(value: Any) -> str:
    return str(value.isoformat() if hasattr(value, "isoformat") else value)


def _without(secrets: set[str], result: Object) -> Object:
    """Mask no_log options the way this ansible-core does: on display from 2.22, in the result itself before."""
    if register_secret is None:
        masked = parameters.remove_values(result, secrets) if secrets else result
        return {key: value if isinstance(value, bool) else masked[key] for key, value in result.items()}
    for secret in secrets:
        register_secret(secret)
    return result
