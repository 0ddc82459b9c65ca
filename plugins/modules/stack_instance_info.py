#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: stack_instance_info
short_description: Read the phases and outputs of Stack instances
version_added: 1.0.0
description:
  - Returns instances as they are recorded in the cluster, also while a run is under way.
  - To check their health now, run M(gpufleet.tenancy.stack_instance) in check mode.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.connection
options:
  name:
    description: Return only this instance.
    type: str
  engine:
    description: The engine that runs the instances.
    type: str
    choices: [native, platform]
    default: native
  project:
    description: The Platform project, which O(engine=platform) requires.
    type: str
  mermaid:
    description: Whether to draw each instance's graph.
    type: bool
    default: false
  return_sensitive_outputs:
    description: Whether to return outputs that come from Secrets. Set C(no_log) on the task when you do.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Draw a Stack with its phases
  gpufleet.tenancy.stack_instance_info:
    name: shop
    mermaid: true
  register: shop
"""

RETURN = r"""
instances:
  description: The matching instances, by name.
  returned: success
  type: list
  elements: dict
  contains:
    name: {description: The name., type: str}
    phase: {description: As RV(gpufleet.tenancy.stack_instance#module:phase)., type: str}
    tasks: {description: As RV(gpufleet.tenancy.stack_instance#module:tasks)., type: list, elements: dict}
    orphans: {description: The tasks that left the template and are still installed., type: list, elements: dict}
    outputs: {description: The published outputs by name., type: dict}
    sensitive_outputs: {description: The names of those that come from Secrets., type: list, elements: str}
    kept: {description: Objects that hold data and that no task has any more., type: list, elements: str}
    unknown_outputs: {description: The names of those without a value yet., type: list, elements: str}
    mermaid: {description: With O(mermaid) a flowchart of the tasks and their phases., type: str}
"""

from ..module_utils._core.data import Object
from ..module_utils._core.errors import Failure
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run
from ..module_utils._kube.client import Kube
from ..module_utils._kube.connection import CONNECTION_OPTIONS, connect
from ..module_utils._stack.on_platform.objects import INSTANCE
from ..module_utils._stack.on_platform.status import platform_report
from ..module_utils._stack.report import Report, report_of
from ..module_utils._stack.state import Store, instance_names
from ..module_utils._systems.platform.project import project_namespace

OPTIONS = {
    **CONNECTION_OPTIONS,
    "name": {"type": "str"},
    "engine": {"type": "str", "choices": ["native", "platform"], "default": "native"},
    "project": {"type": "str"},
    "mermaid": {"type": "bool", "default": False},
    "return_sensitive_outputs": {"type": "bool", "default": False},
}


def reports(kube: Kube, run: Run, params: Object) -> list[Report]:
    name = params["name"]
    if params["engine"] == "platform":
        namespace = project_namespace(kube, params["project"])
        found = [kube.get(INSTANCE, name, namespace)] if name else kube.find(INSTANCE, namespace)
        return [platform_report(kube, run, instance) for instance in found if instance]
    states = [Store(kube, each).load() for each in ([name] if name else instance_names(kube))]
    return [report_of(state) for state in states if state]


def read(params: Object, run: Run) -> Object:
    if params["project"] and params["engine"] != "platform":
        raise Failure("project is for engine: platform", "set that, or remove it.")
    with connect(params, run) as kube:
        found = reports(kube, run, params)
    return {
        "instances": [
            {
                "name": report.name,
                **report.result(include_sensitive=params["return_sensitive_outputs"]),
                **({"mermaid": report.mermaid()} if params["mermaid"] else {}),
            }
            for report in found
        ]
    }


OPERATION = Operation(
    OPTIONS, read, subject="Cannot read Stacks", rules={"required_if": [("engine", "platform", ["project"])]}
)

if __name__ == "__main__":
    OPERATION.main()
