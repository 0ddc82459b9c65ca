"""Internal: what an edit of a resource's packages sets off, and which edits are refused.

NodeWright keeps to its batches only for a package that a node has not had. For a new version, a changed file or an
uninstall it marks every node as in progress, and so would drain and reboot them all together. To keep the batches,
the nodes are made to forget such a package, which then runs from its first stage.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from ..._core.data import Object, dig
from ..._core.errors import Failure, listed
from ..._core.run import Run
from .api import SKYHOOK
from .fleet import Fleet, Node
from .packages import INTERRUPTS, interrupts_of, precedence
from .request import NO_CONSENT, Consent
from .skipped import check_no_node_is_skipped

_NOT_RUN_BY_NODEWRIGHT = ("image", "containerSHA", "env")
"""The fields that decide what a package does to a host, but whose edit NodeWright does not act on."""


@dataclass
class Edit:
    restarted: set[str] = field(default_factory=set)
    """Packages that run again from the start, in batches."""
    in_place: dict[str, list[Object]] = field(default_factory=dict)
    """Packages that NodeWright itself changes on all nodes at once, with the interrupts that follow."""
    retries: bool = False
    """Whether failed nodes try again."""
    recounts: bool = False
    """Whether the operator must be told which nodes had finished before this rollout."""


def work_out_edit(
    run: Run,
    old: Fleet,
    new: Fleet,
    *,
    again: Collection[str] = (),
    stale: Collection[str] = (),
    may_go_at_once: bool,
    consent: Consent = NO_CONSENT,
) -> Edit:
    """Plan or refuse an edit. `again` packages rerun even if unchanged; `stale` ones have an earlier edit waiting."""
    _check_dropped(run, old, new, consent, may_go_at_once=may_go_at_once)
    newly_leaving = [
        name for name in old.packages if name in new.packages and new.is_leaving(name) and not old.is_leaving(name)
    ]
    check_no_node_is_skipped(run, old, new, newly_leaving, consent.abandon_nodes)
    edit = Edit()
    for name, package in new.packages.items():
        before = old.packages.get(name)
        has_run = any(node.has_run(name) for node in (*new.nodes, *new.unselected))
        if before:
            _check_downgrade(old, name, package["version"])
        if new.is_leaving(name):
            begun = {node.name for node in old.nodes} if before and old.is_leaving(name) else set()
            if any(node.has_run(name) for node in new.nodes if node.name not in begun):
                edit.in_place[name] = interrupts_of(package)
        elif name in again or (has_run and before is None):
            edit.restarted.add(name)
        elif has_run:
            _add_change(edit, old, new, name, may_go_at_once=may_go_at_once)
            if name not in edit.restarted:
                _decide_on_finished_nodes(run, edit, old, new, name, consent)
        elif before and _edited_files(before, package) is not None:
            edit.restarted.add(name)  # Or the first nodes would get the old files.
    if not may_go_at_once:
        if edit.restarted or new.packages.keys() - old.packages.keys():
            edit.restarted |= {name for name in new.packages if _is_changing_in_place(old, new, name, stale)}
        _keep_to_batches(edit, new)
    return edit


def _is_changing_in_place(old: Fleet, new: Fleet, name: str, stale: Collection[str]) -> bool:
    """Say whether an earlier edit is changing a package in place. New work would follow it onto all nodes at once."""
    if name not in old.packages or new.is_leaving(name):
        return False
    has_begun = name in dig(old.resource, "status.configUpdates", {})
    return any(n.has_run(name) and (name in stale or (has_begun and name in n.pending)) for n in old.nodes)


def _keep_to_batches(edit: Edit, new: Fleet) -> None:
    """Turn in-place changes into restarts, or refuse them: they start every node at once, for other packages too."""
    pending = {package for node in new.nodes for package in node.pending}
    has_other_work = bool(edit.restarted or pending - edit.in_place.keys())
    everywhere = f"on all {len(new.nodes)} nodes at once"
    for name in list(edit.in_place):
        if new.is_leaving(name):
            raise Failure(
                f"NodeWright would uninstall {name}, with any drains and other changes, {everywhere}",
                "use state: uninstalled (for a tenant, remove the entry), which removes every package in batches, or "
                "set all_at_once: true.",
            )
        if not has_other_work:
            raise Failure(
                f"NodeWright would apply the edited files of {name} {everywhere}, without a drain",
                f"name them in packages.{name}.configInterrupts to drain the nodes in batches, or set all_at_once: "
                "true.",
            )
        del edit.in_place[name]
        edit.restarted.add(name)


def _decide_on_finished_nodes(run: Run, edit: Edit, old: Fleet, new: Fleet, name: str, consent: Consent) -> None:
    """Restart a package whose edited image or environment would not reach finished nodes, or refuse the edit."""
    fields = [key for key in _NOT_RUN_BY_NODEWRIGHT if old.packages[name].get(key) != new.packages[name].get(key)]
    finished = [node.name for node in (*old.nodes, *old.unselected) if _has_applied(node, name)]
    if not fields or not finished or old.packages[name]["version"] != new.packages[name]["version"]:
        return
    what = f"edited {' and '.join(fields)} of {name}"
    if name in consent.rerun_on_edit:
        edit.in_place.pop(name, None)
        edit.restarted.add(name)
    elif name in consent.future_nodes_only:
        run.warn(f"The {what} does not run on {listed(finished)}, where the package has finished.")
    else:
        raise Failure(
            f"the {what} would not run on {listed(finished)}, where the package has finished",
            f"raise its version, set rerun_on_edit: [{name}] to run it again in batches, or set future_nodes_only: "
            f"[{name}].",
        )


def _has_applied(node: Node, name: str) -> bool:
    """Say whether a node has completed a package's first stage. A failed node has not, since it starts again there."""
    entry = node.entry(name)
    return bool(entry) and not node.has_failed and (entry.get("stage") != "apply" or entry.get("state") == "complete")


def _add_change(edit: Edit, old: Fleet, new: Fleet, name: str, *, may_go_at_once: bool) -> None:
    before, package = old.packages[name], new.packages[name]
    files = _edited_files(before, package)
    is_upgrade = precedence(package["version"]) > precedence(before["version"])
    is_new_version = package["version"] != before["version"]
    interrupts = interrupts_of(package, () if is_new_version else files or ())
    needs_restart = (
        # NodeWright would not act on these at all, or not before a rollout that cannot finish has finished.
        (is_new_version and not is_upgrade)
        or (files is not None and not (before.get("configMap") and package.get("configMap")) and not is_new_version)
        or (files is not None and any(name in node.pending for node in old.nodes))
        # It runs an added interrupt with no drain and no wait for protected jobs, ahead of any edited file.
        or (not is_new_version and _gains_or_loses_interrupt(old, new, name))
        # Once selected again, these nodes would all upgrade together, or keep the old files for good.
        or ((is_new_version or files is not None) and any(node.has_run(name) for node in new.unselected))
    )
    if not (needs_restart or is_new_version or files is not None):
        return
    if not needs_restart and may_go_at_once:
        edit.in_place[name] = interrupts
    elif not needs_restart and not interrupts and interrupts_of(package):
        edit.in_place[name] = []  # A restart would drain nodes for a file that needs no interrupt.
    elif all(_covers(package.get("interrupt"), each) for each in interrupts):
        edit.restarted.add(name)
    else:
        raise Failure(
            f"the edited files of {name} need an interrupt ({interrupts[0]['type']}) that the package itself lacks, so "
            f"it cannot be run in batches; set packages.{name}.interrupt too"
            + ("." if needs_restart else f", or all_at_once: true to drain all {len(new.nodes)} nodes together.")
        )


def _gains_or_loses_interrupt(old: Fleet, new: Fleet, name: str) -> bool:
    """Say whether a package gains or loses an interrupt: its own, or that of the files last edited in place."""
    before, after = ((bool(each.packages[name].get("interrupt")), bool(each.interrupts(name))) for each in (old, new))
    return before != after


def _edited_files(before: Object, after: Object) -> list[str] | None:
    """Return the names of added or edited files: None if the files are the same, empty if some were only removed."""
    old, new = dig(before, "configMap", {}), dig(after, "configMap", {})
    return None if old == new else [file for file in new if new[file] != old.get(file)]


def _covers(given: Object | None, needed: Object) -> bool:
    if given is None:
        return False
    if given["type"] == needed["type"] == "service":
        return set(needed["services"]) <= set(given["services"])
    return INTERRUPTS.index(given["type"]) >= INTERRUPTS.index(needed["type"])


def _check_dropped(run: Run, old: Fleet, new: Fleet, consent: Consent, *, may_go_at_once: bool) -> None:
    for name in sorted(old.packages.keys() - new.packages.keys()):
        if not dig(old.packages[name], "uninstall.enabled"):
            if old.api == SKYHOOK and not may_go_at_once and any(node.has_run(name) for node in new.nodes):
                raise Failure(
                    f"Skyhook up to v0.15 uninstalls a dropped package, and would do so with {name} on all "
                    f"{len(new.nodes)} nodes at once",
                    "keep it, or set all_at_once: true.",
                )
            warn_hosts_stay_changed(run, [name])
            if old.api == SKYHOOK:
                run.warn(f"Skyhook up to v0.15 is an exception: it uninstalls {name}, on all nodes at once.")
        elif any(node.entry(name) for node in old.nodes):
            raise Failure(f"package {name} is still installed", f"{_uninstall_first(name)}, then drop it.")
        elif not old.is_leaving(name):
            check_no_node_is_skipped(run, old, old, [name], consent.abandon_nodes)


def _check_downgrade(old: Fleet, name: str, version: str) -> None:
    before = old.packages[name]
    is_guarded = precedence(version) < precedence(before["version"]) and dig(before, "uninstall.enabled")
    if is_guarded and (not old.is_leaving(name) or any(node.entry(name) for node in old.nodes)):
        raise Failure(f"package {name} cannot go from {before['version']} to {version}", f"{_uninstall_first(name)}.")


def _uninstall_first(name: str) -> str:
    return f"first run with packages.{name}.uninstall.apply: true"


def warn_hosts_stay_changed(run: Run, packages: Sequence[str]) -> None:
    run.warn(
        f"The hosts stay changed: nothing undoes what {', '.join(packages)} did. "
        "Only an uninstall runs a package's own removal steps."
    )
