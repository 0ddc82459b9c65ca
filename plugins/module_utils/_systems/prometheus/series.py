"""Internal: what usage.yml needs from kube-state-metrics. The settings that we ship are tested against this file."""

from __future__ import annotations

import re

from ..._core.names import HELD_LABEL, TENANT_LABEL

SCRAPE_SECONDS = 30
"""A minute without a sample is a gap, so this leaves room for one failed scrape."""

REQUESTS = "kube_pod_container_resource_requests"
INIT_REQUESTS = "kube_pod_init_container_resource_requests"
INIT_INFO = "kube_pod_init_container_info"
INIT_RUNNING = "kube_pod_init_container_status_running"
CLAIMS = "kube_pod_resourceclaim_info"
PHASE = "kube_pod_status_phase"
POD_INFO = "kube_pod_info"
ANNOTATIONS = "kube_pod_annotations"
LABELS = "kube_node_labels"
ALLOCATABLE = "kube_node_status_allocatable"
SERIES = (REQUESTS, INIT_REQUESTS, INIT_INFO, INIT_RUNNING, CLAIMS, PHASE, POD_INFO, ANNOTATIONS, LABELS, ALLOCATABLE)

PRODUCT, COUNT, MEMORY, REPLICAS = (f"nvidia.com/gpu.{key}" for key in ("product", "count", "memory", "replicas"))
POOL = "kai.scheduler/node-pool"
NODE_LABELS = (PRODUCT, COUNT, MEMORY, REPLICAS, POOL, TENANT_LABEL, HELD_LABEL)
"""For --metric-labels-allowlist=nodes=[...]."""

FRACTION, FRACTION_MEMORY, FRACTION_DEVICES = "gpu-fraction", "gpu-memory", "gpu-fraction-num-devices"
POD_ANNOTATIONS = (FRACTION, FRACTION_MEMORY, FRACTION_DEVICES)
"""For --metric-annotations-allowlist=pods=[...]."""


def exported(prefix: str, key: str) -> str:
    """Return the Prometheus label under which kube-state-metrics exports a lower-case label or annotation."""
    return f"{prefix}_{re.sub('[^a-z0-9]', '_', key)}"
