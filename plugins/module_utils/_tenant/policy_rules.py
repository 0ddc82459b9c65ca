"""Internal: the admission policy's rules, in CEL. `$name` is short for `variables.name`."""

from __future__ import annotations

from .._names import DOMAIN, TENANT_LABEL

SETTING = f"{DOMAIN}/"
"""The prefix of the namespace annotations that the rules read."""

_DEVICES = "'NVIDIA_VISIBLE_DEVICES'"
_QUEUE = "'kai.scheduler/queue'"


def _setting(name: str) -> str:
    return f"namespaceObject.metadata.?annotations[?'{SETTING}{name}'].orValue('')"


def _requests_gpu(container: str) -> str:
    return f"""{container}.?resources.?limits.orValue({{}}).exists(r,
        (r.startsWith('nvidia.com/gpu') || r.startsWith('nvidia.com/mig-'))
        && quantity(string({container}.resources.limits[r])).isGreaterThan(quantity('0')))"""


def _unchanged(new: str, old: str, matters: str) -> str:
    return f"""{new}.all(k, !({matters}) || (k in {old} && {old}[k] == {new}[k]))
        && {old}.all(k, !({matters}) || k in {new})"""


VARIABLES = {
    "tenant": f"namespaceObject.metadata.labels['{TENANT_LABEL}']",
    "priorities": _setting("priority-classes"),
    "ownScheduler": f"{_setting('scheduler')} == 'own'",
    "nodes": _setting("nodes"),
    "kind": "request.resource.resource",
    "new": "dyn(object)",
    "labels": "$new.metadata.?labels.orValue({})",
    "notes": "$new.metadata.?annotations.orValue({})",
    "oldLabels": "dyn(oldObject).metadata.?labels.orValue({})",
    "oldNotes": "dyn(oldObject).metadata.?annotations.orValue({})",
    "newPod": "$kind == 'pods' && request.operation == 'CREATE'",
    "oldPod": "$kind == 'pods' && request.operation == 'UPDATE'",
    # An update is judged by what it changes, so a stricter rule never freezes a running pod's status.
    "newSpec": "$newPod || ($oldPod && $new.spec != dyn(oldObject).spec)",
    "usesKai": "$new.spec.?schedulerName.orValue('') == 'kai-scheduler'",
    "containers": """$new.spec.containers + $new.spec.?initContainers.orValue([])
        + $new.spec.?ephemeralContainers.orValue([])""",
    "isFraction": """$notes.exists(k, k in ['gpu-fraction', 'gpu-memory']
        || (k.startsWith('nvidia.com/container.') && k.contains('.gpu-memory.')))""",
    "wantsGpu": f"""$isFraction || size($new.spec.?resourceClaims.orValue([])) > 0
        || $containers.exists(c, {_requests_gpu("c")})""",
    "nvidiaRuntime": "$new.spec.?runtimeClassName.orValue('').contains('nvidia')",
    "fractionContainer": "$notes[?'gpu-fraction-container-name'].orValue($new.spec.containers[0].name)",
    "kaiConfigMap": "$notes[?'runai/shared-gpu-configmap'].orValue('')",
}

# KAI charges a pod's queue with an nvidia.com/mig-* annotation in place of the GPUs that the pod has.
_KAI_NOTES = """k in ['pod-group-name', 'received-resource-type', 'kai.scheduler/skip-podgrouper']
    || k.startsWith('nvidia.com/mig-')"""
_KAI_LABELS = "k.startsWith('runai-gpu-group') || k == 'kai.scheduler/subgroup-name'"
_PLACING_NOTES = f"""{_KAI_NOTES} || k.startsWith('gpu-fraction') || k in ['gpu-memory', 'runai/shared-gpu-configmap']
    || k.startsWith('nvidia.com/container.')"""
_PLACING_LABELS = f"""{_KAI_LABELS} || k == {_QUEUE} || ($usesKai
    && k in ['project', 'priorityClassName', 'kai.scheduler/preemptibility', 'kai.scheduler/node-pool'])"""

# KAI's webhook runs before validation. It points the fraction's container at a ConfigMap that its binder fills in,
# and with blockNvidiaVisibleDevices it gives "void", which grants nothing, to containers without a GPU.
_DEVICES_AS_KAI_SETS_THEM = f"""$containers.all(c, c.?env.orValue([]).all(e, e.name != {_DEVICES}
    || (!has(e.valueFrom) && e.?value.orValue('') == 'void')
    || ($isFraction && c.name == $fractionContainer && $kaiConfigMap.matches('-[a-z0-9]{{7}}-shared-gpu\\\\z')
        && e.?valueFrom.?configMapKeyRef.?key.orValue('') == {_DEVICES}
        && e.valueFrom.configMapKeyRef.name.startsWith($kaiConfigMap + '-'))))"""

# CUDA images set the variable to "all" themselves. vCluster's helper is Alpine, unless CUDA_VERSION says otherwise.
_EACH_CONTAINER_HAS_A_GPU_OR_NONE = f"""$containers.all(c, {_requests_gpu("c")}
    || c.?env.orValue([]).exists(e, e.name == {_DEVICES})
    || (c.name == 'vcluster-rewrite-hosts' && c.image.startsWith({_setting("hosts-image")} + ':')
        && !has(c.envFrom) && !c.?env.orValue([]).exists(e, e.name == 'CUDA_VERSION')))"""

_TOLERATIONS = f"""$new.spec.?tolerations.orValue([]).all(t, has(t.key) && (
    t.key.startsWith('node.kubernetes.io/') || t.key == 'nvidia.com/gpu' || t.key.startsWith('nvidia.com/mig-')
    || t.key in {_setting("tolerated-taints")}.split(',')
    || (t.key == '{TENANT_LABEL}' && t.?operator.orValue('Equal') == 'Equal' && t.?value.orValue('') == $tenant)))"""

# Each rule says when it applies, what must hold, and what to write instead.
_UNDER_KAI = (
    (
        "$newPod && $wantsGpu",
        "$usesKai",
        "GPU pods go through KAI: set spec.schedulerName: kai-scheduler and the label kai.scheduler/queue: {tenant}",
    ),
    (
        f"$newPod && ($usesKai || {_QUEUE} in $labels)",
        f"$labels[?{_QUEUE}].orValue('') == $tenant",
        "this cluster has one queue: set the pod's label kai.scheduler/queue: {tenant}",
    ),
    (
        "$newPod && $usesKai",
        "$labels[?'project'].orValue($tenant) == $tenant",
        "KAI reads the label project as a queue: remove it, or set project: {tenant}",
    ),
    (
        "$newPod",
        "$new.spec.?nodeName.orValue('') == ''",
        "spec.nodeName skips the scheduler: remove it, and select the node by kubernetes.io/hostname instead",
    ),
    (
        "$newPod",
        f"!$notes.exists(k, {_KAI_NOTES}) && !$labels.exists(k, {_KAI_LABELS})",
        "only KAI sets pod-group-name, received-resource-type, kai.scheduler/skip-podgrouper, "
        "kai.scheduler/subgroup-name, runai-gpu-group and nvidia.com/mig-* annotations: remove them from the pod",
    ),
    (
        "$oldPod",
        f"""{_unchanged("$notes", "$oldNotes", _PLACING_NOTES)}
            && {_unchanged("$labels", "$oldLabels", _PLACING_LABELS)}""",
        "a pod's queue, project, priority, GPU share and pod-group-name are fixed: undo the edit, or create a new pod",
    ),
    (
        "$newPod && $usesKai",
        """[string($labels[?'priorityClassName'].orValue('')), string($new.spec.?priorityClassName.orValue(''))]
            .all(p, p == '' || p in $priorities.split(','))""",
        "that priority class is not allowed: remove priorityClassName, or use one of: {priorities}",
    ),
    (
        "$newPod",
        "$labels[?'kai.scheduler/preemptibility'].orValue('preemptible') in ['preemptible', 'non-preemptible']",
        "set the label kai.scheduler/preemptibility to preemptible or non-preemptible, or remove it",
    ),
    (
        "$newSpec",
        _TOLERATIONS,
        "a toleration has no key, or one that opens other nodes: tolerate only nvidia.com/gpu, node.kubernetes.io/* "
        f"and {TENANT_LABEL}={{tenant}}, or ask the operator to allow the key",
    ),
    (
        f"$newPod && {_setting('isolation')} == 'dedicated'",
        f"$new.spec.?nodeSelector[?'{TENANT_LABEL}'].orValue('') == $tenant",
        f"this cluster runs on its own nodes: set the nodeSelector {TENANT_LABEL}: {{tenant}}",
    ),
    (
        f"$newPod && {_setting('isolation')} != 'dedicated'",
        "!$containers.exists(c, c.?resources.?limits.orValue({}).exists(r, r.startsWith('nvidia.com/gpu.')))",
        "KAI counts no time slice against a queue: set a limit of nvidia.com/gpu, or the annotation gpu-fraction",
    ),
    (
        "$newPod && $isFraction",
        f"{_setting('gpu-fractions')} == 'true'",
        "GPU fractions are off for this cluster: remove gpu-fraction and gpu-memory, and set a limit of nvidia.com/gpu",
    ),
    (
        "$newSpec && $nvidiaRuntime",
        "$wantsGpu",
        "an NVIDIA runtime class needs a GPU request: set a limit of nvidia.com/gpu, or remove spec.runtimeClassName",
    ),
    (
        "$newSpec",
        _DEVICES_AS_KAI_SETS_THEM,
        "NVIDIA_VISIBLE_DEVICES takes GPUs outside the quota: remove it, and set a limit of nvidia.com/gpu "
        "or the annotation gpu-fraction",
    ),
    (
        "$newSpec && $nvidiaRuntime && !$isFraction",
        _EACH_CONTAINER_HAS_A_GPU_OR_NONE,
        "under an NVIDIA runtime class a container without a GPU request can see every GPU: "
        "set NVIDIA_VISIBLE_DEVICES=void in it, or remove spec.runtimeClassName",
    ),
    (
        "$newSpec",
        f"""$containers.all(c, c.?envFrom.orValue([]).all(s,
            s.?prefix.orValue('') == '' || !{_DEVICES}.startsWith(s.prefix)))""",
        "that envFrom prefix can spell NVIDIA_VISIBLE_DEVICES: choose another prefix, or list the variables in env",
    ),
    (
        "$kind in ['configmaps', 'secrets']",
        f"!({_DEVICES} in $new.?data.orValue({{}}))",
        "through envFrom, a key named NVIDIA_VISIBLE_DEVICES takes GPUs outside the quota: remove the key",
    ),
    (
        "$newPod",
        "!$notes.exists(k, k.contains('cdi.k8s.io/'))",
        "CDI annotations take devices outside the quota: remove them, and set a limit of nvidia.com/gpu",
    ),
)

# Such a tenant has whole nodes and no queue, so all that matters is where its pods land.
_UNDER_ITS_OWN_SCHEDULER = (
    (
        "$newPod",
        "$new.spec.?nodeName.orValue('') != '' && $new.spec.nodeName in $nodes.split(',')",
        "this cluster's own scheduler must bind each pod, and only to its nodes: {nodes}",
    ),
    (
        "$kind == 'pods'",
        "!$usesKai",
        "this cluster has no KAI queue: remove spec.schedulerName, or set it to runai-scheduler",
    ),
)

_FOR_ALL = (
    (
        # Unlike KAI, the default scheduler preempts across tenants.
        "$newPod && !$usesKai",
        f"$new.spec.?priorityClassName.orValue('') in ['', {_setting('default-priority-class')}]",
        "priorities work only with KAI: remove spec.priorityClassName, or set spec.schedulerName: kai-scheduler",
    ),
    (
        "$kind == 'pods'",
        "!($labels[?'app'].orValue('') in ['loft', 'vcluster-snapshot'])",
        "the host's network policies trust the labels app: loft and app: vcluster-snapshot: give app another value",
    ),
    (
        "$kind == 'pods'",
        "!($labels[?'app'].orValue('') in ['kai-resource-reservation', 'scaling-pod'])",
        "KAI does not count pods labelled app: kai-resource-reservation or app: scaling-pod: give app another value",
    ),
    (
        # Helm would act on its manifests, with the operator's rights.
        "$kind == 'secrets'",
        "$labels[?'owner'].orValue('') != 'helm'",
        "on the host, a Secret labelled owner: helm passes for a Helm release: use a copy without that label",
    ),
    (
        "$kind == 'services'",
        "size($new.spec.?externalIPs.orValue([])) == 0",
        "spec.externalIPs can capture other tenants' traffic: remove it, and ask the operator for a LoadBalancer",
    ),
)

RULES = (
    *((f"!$ownScheduler && {applies}", holds, advice) for applies, holds, advice in _UNDER_KAI),
    *((f"$ownScheduler && {applies}", holds, advice) for applies, holds, advice in _UNDER_ITS_OWN_SCHEDULER),
    *_FOR_ALL,
)
