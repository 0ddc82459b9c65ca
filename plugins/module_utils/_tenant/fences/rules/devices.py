"""Internal: the rules that keep a container from GPUs that its pod was not given."""

from __future__ import annotations

from .rule import Rule, requests_gpu, setting, under_kai

DEVICES = "'NVIDIA_VISIBLE_DEVICES'"
IS_HOSTS_HELPER = f"""(c.name == 'vcluster-rewrite-hosts' && c.image.startsWith({setting("hosts-image")} + ':')
    && !has(c.envFrom) && !c.?env.orValue([]).exists(e, e.name == 'CUDA_VERSION'))"""
"""Whether container `c` is the one that vCluster adds, whose image asks NVIDIA's runtime for nothing."""

VARIABLES = {
    "allowsFractions": f"{setting('gpu-fractions')} == 'true'",
    "nvidiaRuntime": "$new.spec.?runtimeClassName.orValue('').contains('nvidia')",
    "fractionContainer": "$notes[?'gpu-fraction-container-name'].orValue($new.spec.containers[0].name)",
    "kaiConfigMap": "$notes[?'runai/shared-gpu-configmap'].orValue('')",
    # CUDA images set the variable to "all" themselves. vCluster's helper is Alpine, unless CUDA_VERSION says otherwise.
    # A tenant with fractions can see a node's GPUs anyway, so its debug containers gain nothing.
    "seeingContainers": f"""$containers.filter(c, !({requests_gpu("c")}
        || c.?env.orValue([]).exists(e, e.name == {DEVICES})
        || ($allowsFractions && $new.spec.?ephemeralContainers.orValue([]).exists(d, d.name == c.name))
        || {IS_HOSTS_HELPER}))
        .map(c, string(c.name)).join(', ')""",
}

# KAI's webhook runs before validation, and points the fraction's container at a ConfigMap that its binder fills in.
_GRANTS_NOTHING_OR_IS_KAIS = f"""$containers.all(c, c.?env.orValue([]).all(e, e.name != {DEVICES}
    || (!has(e.valueFrom) && e.?value.orValue('') in ['', 'none', 'void'])
    || ($isFraction && c.name == $fractionContainer && $kaiConfigMap.matches('-[a-z0-9]{{7}}-shared-gpu\\\\z')
        && e.?valueFrom.?configMapKeyRef.?key.orValue('') == {DEVICES}
        && e.valueFrom.configMapKeyRef.name.startsWith($kaiConfigMap + '-'))))"""


def _at_least(text: str, least: str, unit: str = "") -> str:
    return f"(isQuantity({text}{unit}) && !quantity({text}{unit}).isLessThan(quantity('{least}')))"


# KAI reads gpu-fraction as a plain number, and gpu-memory as MiB.
_NO_SLIVER = f"""$notes.all(k,
    k == 'gpu-fraction' ? {_at_least("string($notes[k])", "0.1")}
    : k == 'gpu-memory' ? {_at_least("string($notes[k])", "4000Mi", " + 'Mi'")}
    : !(k.startsWith('nvidia.com/container.') && k.contains('.gpu-memory.'))
        || {_at_least("string($notes[k])", "4000Mi")})"""

RULES = under_kai(
    Rule(
        "$newPod && $isFraction",
        "$allowsFractions",
        "GPU fractions are off for this cluster: set a limit of nvidia.com/gpu in place of gpu-fraction and "
        "gpu-memory, or ask the operator for tenant_gpu_fractions: true",
    ),
    Rule(
        "$newPod && $isFraction && $sharesNodes",
        _NO_SLIVER,
        "a sliver keeps a whole GPU from other tenants: set gpu-fraction to 0.1 or more, or gpu-memory to 4000 or more",
    ),
    Rule(
        "$newPod && $isFraction && $sharesNodes && $notes[?'gpu-fraction-num-devices'].orValue('1') != '1'",
        _at_least("string($notes[?'gpu-fraction'].orValue('0'))", "0.5"),
        "slivers of several GPUs keep them all from other tenants: remove gpu-fraction-num-devices, "
        "or set gpu-fraction to 0.5 or more",
    ),
    Rule(
        "$newSpec && $nvidiaRuntime",
        "$wantsGpu",
        "an NVIDIA runtime class needs a GPU request: set a limit of nvidia.com/gpu, or remove spec.runtimeClassName",
    ),
    Rule(
        "$newSpec",
        _GRANTS_NOTHING_OR_IS_KAIS,
        "NVIDIA_VISIBLE_DEVICES takes GPUs outside the quota: remove it, and set a limit of nvidia.com/gpu "
        "or the annotation gpu-fraction",
    ),
    Rule(
        "$newSpec && $nvidiaRuntime && !$isFraction",
        "$seeingContainers == ''",
        "under an NVIDIA runtime class, container {seeingContainers} has no GPU request and can see every GPU: "
        "set NVIDIA_VISIBLE_DEVICES=void in it, or remove spec.runtimeClassName",
    ),
    Rule(
        "$newSpec",
        f"""$containers.all(c, c.?envFrom.orValue([]).all(s,
            s.?prefix.orValue('') == '' || !{DEVICES}.startsWith(s.prefix)))""",
        "that envFrom prefix can spell NVIDIA_VISIBLE_DEVICES: choose another prefix, or list the variables in env",
    ),
    Rule(
        "$kind in ['configmaps', 'secrets']",
        f"!({DEVICES} in $new.?data.orValue({{}}))",
        "through envFrom, a key named NVIDIA_VISIBLE_DEVICES takes GPUs outside the quota: remove the key",
    ),
    Rule(
        "$newPod",
        "!$notes.exists(k, k.contains('cdi.k8s.io/'))",
        "CDI annotations take devices outside the quota: remove each cdi.k8s.io/ key, "
        "and set a limit of nvidia.com/gpu",
    ),
)
