"""Internal: the rules that keep a tenant's volume claim to its own volumes and StorageClasses."""

from __future__ import annotations

from .rule import Rule, setting

CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"


def _class_of(claim: str, notes: str) -> str:
    """Return CEL for a claim's class. For Kubernetes the annotation wins over the field, even an empty one."""
    return f"{notes}[?'{CLASS_ANNOTATION}'].orValue({claim}.spec.?storageClassName.orValue(''))"


VARIABLES = {
    "isClaim": "$kind == 'persistentvolumeclaims'",
    "newClaim": "$isClaim && request.operation == 'CREATE'",
    # vCluster then turns these fields into names and labels of the tenant's own volumes.
    "syncsVolumes": f"{setting('syncs-volumes')} == 'true'",
    "storageClasses": setting("storage-classes", "*"),
    "storageClass": _class_of("$new", "$notes"),
    "isDataset": f"""$storageClass == '' && ($new.metadata.name + '=' + $new.spec.?volumeName.orValue(''))
        in {setting("datasets")}.split(',')""",
    # A claim of a class that was taken away may still be edited and deleted.
    "takesStorage": f"""$newClaim || ($isClaim && ($storageClass != {_class_of("$old", "$oldNotes")}
        || quantity(string($new.spec.resources.requests.storage))
            .isGreaterThan(quantity(string($old.spec.resources.requests.storage)))))""",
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
        "$isClaim && !$syncsVolumes && !$isDataset",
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
    Rule(
        "$storageClasses != '*' && $takesStorage && !$isDataset",
        """$storageClass != '' && $storageClass in $storageClasses.split(',')
            && $new.spec.?storageClassName.orValue('') in ['', string($storageClass)]""",
        "tenant_storage gives this tenant the StorageClasses [{storageClasses}] and no others: name one in "
        "spec.storageClassName",
    ),
    Rule(
        "$newPod",
        f"""$new.spec.?volumes.orValue([]).all(v, !has(v.persistentVolumeClaim)
            || v.persistentVolumeClaim.?readOnly.orValue(false)
            || !(v.persistentVolumeClaim.claimName in {setting("read-only-claims")}.split(',')))""",
        "a dataset is read-only: add readOnly: true beside its claimName",
    ),
    # The host's own controller would make this claim, unjudged. vCluster sends an ordinary claim in its place.
    Rule(
        "$storageClasses != '*' && $newPod",
        "$new.spec.?volumes.orValue([]).all(v, !has(v.ephemeral))",
        "on the host, an ephemeral volume would escape tenant_storage: use a claim",
    ),
)
