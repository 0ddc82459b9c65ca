"""Every public name, one to a line. `make interface` adds the new ones to the snapshot."""

import ast
import inspect
import re
from pathlib import Path

import yaml

from ansible_collections.gpufleet.tenancy.plugins.lookup import host_kubeconfig
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.audit.settings import SETTINGS as AUDIT
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.hold import SETTINGS as HOLD
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.move import SETTINGS as MOVE
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.release import SETTINGS as RELEASE
from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.upgrade.settings import SETTINGS as UPGRADE

ROOT = Path(__file__).parents[2]
SNAPSHOT = Path(__file__).with_name("interface.txt")
INTERNAL = "gpufleet.tenancy.internal"


def constant(path, name):
    for node in ast.parse(path.read_text()).body:
        if isinstance(node, ast.Assign) and getattr(node.targets[0], "id", "") == name:
            return yaml.safe_load(node.value.value) or {}
    return {}


def option_lines(prefix, options):
    """An option that may be left out is a promise of its own, so that making it required breaks a line."""
    for name, option in options.items():
        yield f"{prefix}{name}"
        if not option.get("required"):
            yield f"{prefix}{name}?"
        yield from (f"{prefix}{alias}" for alias in option.get("aliases", ()))
        yield from (f"{prefix}{name}={choice}" for choice in option.get("choices", ()))
        yield from option_lines(f"{prefix}{name}.", option.get("options") or option.get("suboptions") or {})


def return_lines(prefix, values):
    for name, value in values.items():
        yield f"{prefix}{name}"
        yield from return_lines(f"{prefix}{name}.", value.get("contains", {}))


def fragment_options():
    for path in ROOT.glob("plugins/doc_fragments/*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Assign):
                section = node.targets[0].id.lower()
                name = path.stem if section == "documentation" else f"{path.stem}.{section}"
                yield name, yaml.safe_load(node.value.value).get("options") or {}


def playbook_variables():
    """Those that no role's argument spec has."""
    tables = {"audit_": AUDIT, "upgrade_": UPGRADE, "move_node_": MOVE, "hold_node_": HOLD, "release_node_": RELEASE}
    for prefix, table in tables.items():
        yield from (prefix + name for name in table)
    text = "".join(path.read_text() for path in ROOT.glob("playbooks/**/*.yml")) + inspect.getsource(host_kubeconfig)
    yield from re.findall(r"\b(?:site_[a-z_]+|node_packages|node_package_(?:names|overrides)|[a-z]+_enabled)\b", text)


def lines():
    """From the documentation, which ansible-test holds equal to what the modules take."""
    for name, options in fragment_options():
        yield from option_lines(f"fragment {name} ", options)
    for kind in ("modules", "lookup", "filter"):
        for path in ROOT.glob(f"plugins/{kind}/*.py"):
            plugin, documentation = f"{kind.removesuffix('s')} {path.stem}", constant(path, "DOCUMENTATION")
            if INTERNAL in documentation.get("extends_documentation_fragment", ()):
                continue
            yield plugin
            for fragment in documentation.get("extends_documentation_fragment", ()):
                yield f"{plugin} takes {fragment.removeprefix('gpufleet.tenancy.')}"
            yield from option_lines(f"{plugin} ", documentation.get("options") or {})
            yield from return_lines(f"{plugin} returns ", constant(path, "RETURN"))
    # The playbooks publish these results of internal modules to later jobs.
    for name in ("audit", "backup", "rotation", "upgrade", "usage"):
        result = constant(ROOT / f"plugins/modules/tenant_{name}.py", "RETURN")[name]
        yield from return_lines("artifact gpufleet_", {name: result})
    acceptance = constant(ROOT / "plugins/modules/node_accept.py", "RETURN")["acceptance"]
    yield from return_lines("artifact gpufleet_", {"acceptance": acceptance})
    for path in ROOT.glob("roles/*/meta/argument_specs.yml"):
        for entry, spec in yaml.safe_load(path.read_text())["argument_specs"].items():
            yield from option_lines(f"role {path.parts[-3]}/{entry} ", spec.get("options") or {})
    yield from (f"variable {name}" for name in playbook_variables())
    for path in (*ROOT.glob("playbooks/*.yml"), *ROOT.glob("playbooks/steps/*.yml"), *ROOT.glob("*.yml")):
        if path.name != "galaxy.yml":
            yield f"playbook {path.relative_to(ROOT)}"


def promised():
    """A line with a question mark stands for the one without it too."""
    return {each for line in SNAPSHOT.read_text().splitlines() for each in (line, line.removesuffix("?"))}


if __name__ == "__main__":
    SNAPSHOT.touch()
    known = promised() | set(lines())
    SNAPSHOT.write_text("".join(f"{line}\n" for line in sorted(known) if f"{line}?" not in known))
