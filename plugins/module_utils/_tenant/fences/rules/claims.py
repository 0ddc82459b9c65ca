"""Internal: the rules that keep a tenant's volume claim from binding or cloning a volume that is not its own."""

from __future__ import annotations

from .rule import Rule, setting

VARIABLES = {
    "isClaim": "$kind == 'persistentvolumeclaims'",
    "newClaim": "$isClaim && request.operation == 'CREATE'",
    # vCluster then turns these fields into names and labels of the tenant's own volumes.
    "syncsVolumes": f"{setting('syncs-volumes')} == 'true'",
}

# vCluster ends a name with the tenant's, or with a digest where that would be too long.
_CLONES_ITS_OWN = """[$new.spec.?dataSource.orValue({}), $new.spec.?dataSourceRef.orValue({})].all(s, size(s) == 0
    || (s.kind == 'PersistentVolumeClaim' && !('namespace' in s)
        && (s.name.endsWith('-x-' + $tenant) || s.name.matches('^.{51,52}-[0-9a-f]{10}\\\\z'))))"""

RULES = (
    Rule(
        "$newClaim",
        "$notes[?'vcluster.loft.sh/skip-translate'].orValue('') != 'true'",
        "the annotation vcluster.loft.sh/skip-translate lets a claim name the host's own volumes: remove it",
    ),
    Rule(
        "$isClaim && !$syncsVolumes",
        "$new.spec.?volumeName.orValue('') == ($newClaim ? '' : $old.spec.?volumeName.orValue(''))",
        "spec.volumeName can bind another's volume: remove it, and ask the operator to reserve the volume for this "
        "claim with claimRef",
    ),
    Rule(
        "$newClaim && !$syncsVolumes",
        "!has($new.spec.selector)",
        "spec.selector can bind another's volume: remove it, and ask the operator to reserve the volume for this "
        "claim with claimRef",
    ),
    Rule(
        "$newClaim",
        _CLONES_ITS_OWN,
        "spec.dataSource and spec.dataSourceRef can copy another's volume: name only a PersistentVolumeClaim "
        "of the same namespace",
    ),
)
