"""Internal: the layers of a tenant, in order. Onboarding goes down the list, and offboarding goes up.

A run may stop after any write. So access is revoked first and granted last, and each fence precedes what it guards.
"""

from __future__ import annotations

from collections.abc import Sequence

from .._state.spec import DEFAULTS
from .access.authentication import Authentication
from .access.authorities import Authorities
from .access.groups import Groups
from .access.login import Login
from .access.renewal import Renewal
from .access.revoke import Revocation
from .apps.pod_defaults import PodDefaults
from .apps.policies import Policies
from .apps.runai import RunAi
from .apps.stacks import Stacks
from .apps.syncer_repairs import SyncerRepairs
from .cluster import Cluster
from .fences.claim import Reservation
from .fences.control_plane_nodes import ControlPlaneNodes
from .fences.enforcement import Enforcement
from .fences.images import ImagePulls
from .fences.namespace import Namespace
from .fences.policy import Admission
from .fences.pool import Pool
from .fences.queues import Queues
from .fences.rdma import Rdma
from .gangs.layer import Gangs
from .guide.page_file import PageFile
from .hardware.counted_nodes import CountedNodes
from .hardware.machines import Machines
from .hardware.node_fences import NodeFences
from .hardware.nodes import Nodes
from .hardware.own_packages import OwnPackages
from .hardware.partition import Partition
from .labels import Labels
from .layer import Layer
from .licence import Licence
from .pausing import Pausing
from .restoring import Restoring
from .serving.domains import Domains
from .serving.serving import Serving
from .storage.classes import StorageClasses
from .storage.datasets import Datasets
from .storage.limits import StorageLimits

LAYERS: Sequence[Layer] = (
    Reservation(),
    CountedNodes(),
    Labels(),
    Revocation(),
    Pausing(),
    Admission(),
    Namespace(),
    ControlPlaneNodes(),
    Enforcement(),
    ImagePulls(),
    StorageLimits(),
    Datasets(),
    Domains(),
    Authentication(),
    Partition(),
    NodeFences(),
    Machines(),
    Queues(),
    Nodes(),
    OwnPackages(),
    Pool(),
    Rdma(),
    Licence(),
    PodDefaults(),
    Gangs(),
    Policies(),
    SyncerRepairs(),
    RunAi(),
    Cluster(),
    Renewal(),
    Authorities(),
    StorageClasses(),
    Serving(),
    Stacks(),
    Groups(),
    Login(),
    PageFile(),
    Restoring(),
)

_READERS = {name: reader for layer in LAYERS for name, reader in layer.variables.items()}
SPEC = {name: (_READERS[name], default) for name, default in DEFAULTS.items()}
"""The reader and the default of each variable that a tenant's record keeps."""
