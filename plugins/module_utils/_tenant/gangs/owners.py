"""Internal: for each kind of workload, which of its pods must start together. The sizes follow KAI's own groupers.

A gang never spans pods that the controller creates only after others of them have started, since none would ever start.
Expressions are CEL. `$spec` and `$notes` are the workload's spec and annotations, and `$old` is the stored workload.
"""

from __future__ import annotations

from typing import NamedTuple

from ..fences.rules.gangs import GANG, GANG_SIZE, PLACEMENTS, SIZE_PATTERN, TOPOLOGY
from ..fences.rules.rule import requests_gpu

MIN_MEMBER = "kai.scheduler/batch-min-member"
LWS = "leaderworkerset.sigs.k8s.io"
PLACING = [TOPOLOGY, *PLACEMENTS]
_LWS_EXCLUSIVE = f"{LWS}/exclusive-topology"
_JOBSET = "jobset.sigs.k8s.io"
_JOB_UID = "batch.kubernetes.io/controller-uid"


class Owner(NamedTuple):
    group: str
    version: str
    kind: str
    templates: str
    """A list of `_template`."""
    is_fixed: str
    """Whether an update must leave the gang as it is. Empty if updates are not looked at."""

    @property
    def resource(self) -> str:
        return f"{self.kind.lower()}s"


def _template(path: str, *, now: str, before: str, size: str, per: str, placing: str = "$notes") -> str:
    """Return CEL that describes one pod template and the gang of its pods.

    `now` and `before` are the template in the new and the stored object. `per` lists the labels that tell one such gang
    from the next, and `placing` is the annotations from which it takes its topology.
    """
    fields = {
        "path": path,
        "pod": now,
        "has": _notes_of(now),
        "had": f"request.operation == 'CREATE' ? {{}} : {before}.?metadata.?annotations.orValue({{}})",
        "size": f"$notes[?'{GANG_SIZE}'].orValue(string({size}))",
        "per": per,
        "placing": placing,
    }
    return "{" + ", ".join(f"'{key}': dyn({value})" for key, value in fields.items()) + "}"


def _notes_of(holder: str) -> str:
    return f"{holder}.?metadata.?annotations.orValue({{}})"


def _needs_kai(template: str) -> str:
    return f"""({template}.spec.?schedulerName.orValue('') == 'kai-scheduler' || has({template}.spec.resourceClaims)
        || {_notes_of(template)}.exists(key, key in ['gpu-fraction', 'gpu-memory'])
        || ({template}.spec.containers + {template}.spec.?initContainers.orValue([])).exists(c, {requests_gpu("c")}))"""


def _at_once(job: str) -> str:
    """Return CEL for the number of pods that a Job's spec runs at a time."""
    parallelism = f"int({job}.?parallelism.orValue(1))"
    return f"[{parallelism}, int({job}.?completions.orValue({parallelism}))].min()"


def _is_exclusive(notes: str) -> str:
    """Return CEL that says whether JobSet admits a Job's other pods only once its first has a node."""
    return f"('alpha.{_JOBSET}/exclusive-topology' in {notes} && !('alpha.{_JOBSET}/node-selector' in {notes}))"


VARIABLES = {
    "jobNotes": _notes_of("$spec.template"),
    "jobGang": f"$jobNotes[?'{GANG}'].orValue($notes[?'{GANG}'].orValue('Job/'))",
    "jobSize": f"$jobNotes[?'{GANG_SIZE}'].orValue($notes[?'{GANG_SIZE}'].orValue(''))",
    # A Job that holds a whole gang gets one of its own, even while an earlier run of that name goes on.
    "jobPer": f"$jobGang.startsWith('Job/') || $jobSize == string({_at_once('$spec')}) ? '{_JOB_UID}' : ''",
    "parts": f"""$spec.replicatedJobs.map(j, {{
        'size': dyn(int(j.?replicas.orValue(1)) * {_at_once("j.template.spec")}),
        'jobSize': dyn({_notes_of("j.template")}[?'{MIN_MEMBER}'].orValue(string({_at_once("j.template.spec")}))),
        'needsKai': dyn({_needs_kai("j.template.spec.template")}),
        'isExclusive': dyn({_is_exclusive("$notes")} || {_is_exclusive(_notes_of("j.template"))}),
        'isPerJob': dyn({_notes_of("j.template")}.exists(key, key in ['{TOPOLOGY}', '{MIN_MEMBER}'])),
        'waits': dyn(size(j.?dependsOn.orValue([])) > 0)}})""",
    "minParts": f"string($notes[?'{MIN_MEMBER}'].orValue(''))",
    "startsWhole": f"""$spec.?startupPolicy.?startupPolicyOrder.orValue('AnyOrder') == 'AnyOrder'
        && !$parts.exists(part, part.isExclusive || part.isPerJob || part.waits)
        && !($minParts.matches({SIZE_PATTERN}) && int($minParts) < size($parts))""",
    "wholeSize": "$parts.exists(part, part.needsKai) ? $parts.map(part, int(part.size)).sum() : 1",
    "roles": "$spec.pytorchReplicaSpecs",
    "torchSize": f"""!$roles.exists(role, {_needs_kai("$roles[role].template")}) ? 1
        : int($spec.?runPolicy.?schedulingPolicy.?minAvailable.orValue($spec.?elasticPolicy.?minReplicas
            .orValue($roles.map(role, int($roles[role].?replicas.orValue(1))).sum())))""",
    "group": "$spec.leaderWorkerTemplate",
    "groupTemplates": "['leaderTemplate', 'workerTemplate'].filter(key, key in $group)",
    # Workers are then created only once their leader is ready, or has a node.
    "leaderIsFirst": f"$spec.?startupPolicy.orValue('') == 'LeaderReady' || '{_LWS_EXCLUSIVE}' in $notes",
    "groupSize": f"""!$groupTemplates.exists(key, {_needs_kai("$group[key]")}) ? 1
        : int($group.?size.orValue(1)) - ($leaderIsFirst ? 1 : 0)""",
}

_JOB = _template(
    "'/spec/template'",
    now="$spec.template",
    before="$old.spec.template",
    # A name without a size is passed on, for the host to refuse.
    size=f"$notes[?'{MIN_MEMBER}'].orValue('{GANG}' in $notes ? '' : '1')",
    per="$jobPer",
)
_REPLICATED_JOB = _template(
    "'/spec/replicatedJobs/' + string(i) + '/template/spec/template'",
    now="j.template.spec.template",
    before="$old.spec.replicatedJobs[?i].?template.?spec.?template",
    size="""$startsWhole ? dyn($wholeSize) : !$parts[i].needsKai || $parts[i].isExclusive ? dyn(1)
        : $parts[i].isPerJob ? $parts[i].jobSize : $parts[i].size""",
    per=f"""'{_JOBSET}/jobset-name,{_JOBSET}/jobset-uid,{_JOBSET}/restart-attempt'
        + ($startsWhole ? '' : ',{_JOBSET}/replicatedjob-name' + ($parts[i].isPerJob ? ',{_JOBSET}/job-index' : ''))""",
    placing=f"'{TOPOLOGY}' in {_notes_of('j.template')} ? {_notes_of('j.template')} : $notes",
)
_ROLE = _template(
    "'/spec/pytorchReplicaSpecs/' + string(role) + '/template'",
    now="$roles[role].template",
    before="$old.spec.pytorchReplicaSpecs[?role].?template",
    size="$torchSize",
    per="'training.kubeflow.org/job-name'",
)
_GROUP_TEMPLATE = _template(
    "'/spec/leaderWorkerTemplate/' + key",
    now="$group[key]",
    before="$old.spec.leaderWorkerTemplate[?key]",
    size="$groupSize",
    per=f"'{LWS}/group-key,{LWS}/template-revision-hash'",
)

OWNERS = (
    # A Job's template cannot change.
    Owner("batch", "v1", "Job", f"[{_JOB}]", ""),
    Owner(
        "jobset.x-k8s.io", "v1alpha2", "JobSet", f"$spec.replicatedJobs.transformList(i, j, {_REPLICATED_JOB})", "true"
    ),
    # Its pods outlive an update, and their replacements must find the same gang.
    Owner(
        "kubeflow.org",
        "v1",
        "PyTorchJob",
        f"$roles.map(role, {_ROLE})",
        "!$old.spec.?runPolicy.?suspend.orValue(false)",
    ),
    # A changed template replaces the pods, so one from before this policy is left alone until its owner changes it.
    Owner(
        "leaderworkerset.x-k8s.io",
        "v1",
        "LeaderWorkerSet",
        f"$groupTemplates.map(key, {_GROUP_TEMPLATE})",
        f"""$group == $old.spec.leaderWorkerTemplate && $spec.?startupPolicy == $old.spec.?startupPolicy
            && {[GANG_SIZE, _LWS_EXCLUSIVE, *PLACING]}.all(key, $notes[?key] == $oldNotes[?key])""",
    ),
)
