#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: show
short_description: (Internal) Print a summary or a table as plain text
version_added: 2.0.0
description:
  - Prints the lines as they are, where M(ansible.builtin.debug) would quote and escape them, and also returns them.
  - Under a stdout callback that writes JSON, it only returns them.
author:
  - The gpufleet.tenancy maintainers (@gpufleet)
extends_documentation_fragment:
  - gpufleet.tenancy.internal
options:
  lines:
    description: The lines to print. A list among them is a paragraph, whose lines after the first are indented.
    type: list
    elements: raw
    required: true
"""

EXAMPLES = "\n# Each playbook calls it.\n"

RETURN = ""

from ..module_utils._core.data import Object
from ..module_utils._core.operation import Operation
from ..module_utils._core.run import Run

OPTIONS = {"lines": {"type": "list", "elements": "raw", "required": True}}


def arrange(params: Object, run: Run) -> Object:
    paragraphs = (each if isinstance(each, list) else [each] for each in params["lines"])
    return {"lines": [f"{'  ' if index else ''}{line}" for each in paragraphs for index, line in enumerate(each)]}


OPERATION = Operation(OPTIONS, arrange, subject="Cannot print", libraries=())

if __name__ == "__main__":
    OPERATION.main()
