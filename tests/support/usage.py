"""A February of samples and claims, and ways to run usage.yml on it. The tests say what each tenant must be billed."""

import csv
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.claim import Claim
from ansible_collections.gpufleet.tenancy.plugins.module_utils._state.hold import Hold
from lab import prometheus
from lab.debian import Unavailable
from lab.prometheus import node, pod

H100, L40S, A100, T4 = "NVIDIA-H100-80GB-HBM3", "NVIDIA-L40S", "NVIDIA-A100-SXM4-80GB", "Tesla-T4"
GPU = "nvidia.com/gpu"
MACHINES = [{"nodes": "metal-[1:2]", "model": L40S, "gpus": 4}]
RISKY_LABELS = {"cost_centre": "0042", "note": '=HYPERLINK("x")', "owner": "<b>R&D</b> {{ 7 * 7 }}", "model": "é"}


def backfill(*arguments, **options):
    try:
        prometheus.backfill(*arguments, **options)
    except Unavailable as error:
        pytest.skip(str(error))


def at(text):
    """Takes a time in 2026 such as "02-10 08:00"."""
    return int(datetime.fromisoformat(f"2026-{text}").replace(tzinfo=UTC).timestamp())


def hours(day, first, last):
    return at(day) + first * 3600, at(day) + last * 3600


def gpu_labels(product, count, **more):
    return {f"nvidia.com/gpu.{key}": value for key, value in {"product": product, "count": count, **more}.items()}


def always_there(times):
    h1 = node("h1", times, gpu_labels(H100, 8, memory=80000, replicas=1), {GPU: 8})
    return [*h1, *pod("monitoring/exporter", "h1", times, {"cpu": 1})]


def fraction(path, times, on="h1", *containers, **annotations):
    annotations = {key.replace("_", "-"): value for key, value in annotations.items()}
    return pod(path, on, times, *(containers or [{"cpu": 1}]), annotations=annotations)


def reservation(name, times):
    return pod(f"kai-resource-reservation/{name}", "h1", times, {GPU: 1})


def _nodes():
    times = at("02-09"), at("02-14")
    return [
        *node("l1", times, {**gpu_labels(L40S, 4, memory=48000), "kai.scheduler/node-pool": "l40s"}, {GPU: 4}),
        *node("single", times, gpu_labels(f"{A100}-MIG-1g.10gb", 56, replicas=1), {GPU: 56}),
        *node("mixed", times, gpu_labels(A100, 8, replicas=0), {"nvidia.com/mig-1g.10gb": 8}),
        *node("sliced", times, gpu_labels(f"{T4}-SHARED", 2, replicas=4), {GPU: 8}),
        # Its driver restarts at 03:00, which takes its labels away.
        *node("d1", (times[0], at("02-10 03:00")), gpu_labels(H100, 8), {GPU: 8}),
        *node("d1", hours("02-10", 3, 4), {}),
        *node("d1", (at("02-10 04:00"), times[1]), gpu_labels(H100, 8), {GPU: 8}),
        *node("d2", times, {"nvidia.com/gpu.product": H100}, {GPU: 8}),
    ]


def _pods():
    day, big, small = "02-09", "nvidia.com/mig-3g.40gb", "nvidia.com/mig-1g.10gb"
    doubled = pod("tenant-whole/train", "h1", hours("02-10", 8, 16), {GPU: 3}, {GPU: 1, "cpu": 8})
    return [
        *(series.labelled(instance=instance) for series in doubled for instance in ("first", "second")),
        *pod("tenant-whole/queued", "", hours(day, 0, 9), {GPU: 8}, phase="Pending"),
        *pod("tenant-whole/done", "h1", hours(day, 0, 9), {GPU: 8}, phase="Succeeded"),
        *pod("tenant-whole/failed", "h1", hours(day, 0, 9), {GPU: 8}, phase="Failed"),
        *pod("tenant-whole/pulling", "h1", hours(day, 1, 2), {GPU: 1}, phase="Pending"),
        *pod("tenant-whole/cut-off", "h1", hours(day, 3, 4), {GPU: 2}, phase="Unknown"),
        *pod("tenant-edge/first", "h1", hours("01-31", 21, 26), {GPU: 1}),
        *pod("tenant-edge/last", "h1", hours("02-28", 23, 30), {GPU: 1}),
        *pod("tenant-sidecar/a", "h1", hours(day, 5, 7), {GPU: 2}, sidecars=[{GPU: 1}], init=[{GPU: 2}]),
        *pod("tenant-sidecar/b", "h1", hours(day, 8, 9), {GPU: 1}, init=[{GPU: 4}, {GPU: 3}]),
        *pod("tenant-sidecar/c", "h1", hours(day, 9, 10), {"cpu": 1}, sidecars=[{GPU: 1}, {GPU: 1}]),
        *(
            series.labelled(instance=instance)
            for series in fraction("tenant-part/half", hours(day, 10, 14), gpu_fraction="0.5")
            for instance in ("first", "second")
        ),
        *fraction("tenant-part/memory", hours(day, 10, 14), gpu_memory="20000"),
        *fraction("tenant-part/three", hours(day, 14, 16), gpu_fraction=".5", gpu_fraction_num_devices="3"),
        *fraction("tenant-part/queued", hours(day, 10, 16), "", gpu_fraction="0.9"),
        *reservation("a", hours(day, 10, 16)),
        *reservation("b", hours(day, 14, 16)),
        *reservation("c", hours(day, 14, 16)),
        *fraction("default/the-hosts-own", hours(day, 16, 17), gpu_fraction="0.5"),
        *reservation("d", hours(day, 16, 17)),
        *pod("tenant-mig/single", "single", hours(day, 0, 3), {GPU: 2}),
        *pod("tenant-mig/small", "mixed", hours(day, 3, 5), {small: 1}),
        *pod("tenant-mig/big", "mixed", hours(day, 6, 12), {big: 1}),
        *pod("tenant-slices/a", "sliced", hours(day, 0, 8), {GPU: 2}),
        *pod("tenant-borrower/a", "h1", hours("02-11", 0, 8), {GPU: 4}),
        *pod("tenant-borrower/b", "l1", hours("02-11", 5, 7), {GPU: 3}),
        *fraction("tenant-sly/both", hours("02-13", 0, 1), "h1", {GPU: 4}, gpu_fraction="0.1"),
        *fraction("tenant-sly/no-devices", hours("02-13", 1, 3), gpu_fraction="5e-1", gpu_fraction_num_devices="0"),
        *fraction("tenant-sly/negative", hours("02-13", 1, 3), gpu_fraction="-8", gpu_memory="NaN"),
        *pod(
            "tenant-sly/twins",
            "h1",
            hours("02-13", 3, 5),
            {"cpu": 1},
            annotations={"GPU-fraction": "", "gpu-fraction": "0.5", "gpu.fraction": "0.01"},
        ),
        *(
            series.labelled(label_kai_scheduler_queue="whole", label_gpufleet_io_tenant="whole")
            for series in pod("tenant-sly/posing", "h1", hours("02-13", 5, 6), {GPU: 1})
        ),
        *pod("tenant-sly/stuck", "h1", hours("02-13", 6, 7), {}, sidecars=[{GPU: 2}], init=[{GPU: 2}], phase="Pending"),
        *pod("tenant-acme/on-its-node", "d1", hours("02-10", 1, 9), {GPU: 8}),
        *pod("tenant-acme/of-the-next", "h1", hours("02-12", 7, 9), {GPU: 1}),
    ]


def _before_the_record():
    day, owned = "01-30", {**gpu_labels(H100, 8), "gpufleet.io/tenant": "old"}
    return [
        *node("d1", hours(day, 0, 5), owned),
        *node("d1", hours(day, 5, 7), {**owned, "gpufleet.io/held": "quarantined"}),
        *pod("tenant-old/a", "d1", hours(day, 0, 5), {GPU: 8}),
        *pod("tenant-whole/early", "h1", hours(day, 0, 3), {GPU: 2}),
        *pod("tenant-whole/nowhere", "unlabelled", hours(day, 3, 4), {GPU: 1}),
    ]


def _misconfigured():
    """From 2 March on, each day has another fault."""
    exporter = [each for each in always_there(hours("03-04", 0, 24)) if "namespace" in each.labels]
    return [
        *reservation("alone", hours("03-02", 1, 4)),
        *reservation("lingering", (at("03-02 05:00"), at("03-02 05:02"))),
        *(each for each in always_there(hours("03-03", 0, 24)) if each.name != "kube_node_labels"),
        *node("h1", hours("03-04", 0, 24), gpu_labels(H100, 8)),
        *(each.labelled(exported_namespace="monitoring") for each in exporter),
        *(each for each in always_there(hours("03-05", 0, 24)) if "requests" not in each.name),
        *always_there(hours("03-06", 0, 24)),
        *fraction("tenant-part/sizeless", hours("03-06", 0, 2), "unlabelled", gpu_memory="8000"),
        *always_there(hours("03-08", 0, 24)),
        *pod("tenant-sly/claiming", "h1", hours("03-08", 0, 1), {"cpu": 1}, has_claim=True),
        *pod("tenant-sly/waiting", "", hours("03-08", 2, 3), {"cpu": 1}, has_claim=True, phase="Pending"),
        *node("d1", hours("03-08", 4, 5), {**gpu_labels(H100, 8), "gpufleet.io/tenant": "old"}),
        *pod("tenant-old/claiming", "d1", hours("03-08", 4, 5), {"cpu": 1}, has_claim=True),
    ]


def samples():
    """Prometheus was down from 12:00 to 13:00 on 10 February. It also has another cluster's samples."""
    ours = [*always_there((at("01-30"), at("03-03"))), *_nodes(), *_pods(), *_before_the_record(), *_misconfigured()]
    theirs = pod("tenant-whole/elsewhere", "h1", hours("02-09", 0, 9), {GPU: 8})
    theirs += pod("kube-system/dns", "h1", hours("03-01", 5, 7), {"cpu": 1})
    return [
        *(part.labelled(cluster="ours") for series in ours for part in series.without(hours("02-10", 12, 13))),
        *(series.labelled(cluster="theirs") for series in theirs),
    ]


def write_claims(ledger_at):
    """Takes a function that gives the ledger at a time."""

    def shared(gpus, **more):
        return Claim("shared", "tenants", gpus, **more)

    first = {name: shared(8) for name in ("whole", "edge", "sidecar", "part", "slices", "sly")}
    first |= {
        "mig": shared(2),
        "idle": shared(1, labels=RISKY_LABELS),
        "borrower": shared(3, pools={"default": 2, "l40s": 1}),
    }
    acme = Claim("dedicated", "dedicated-tenants", 8, ["d1"], labels={"cost_centre": "first"})
    bank = Claim("private", nodes=["metal-1", "metal-2"])
    changes = {
        "01-31 00:00": first,
        "02-10 00:00": {"acme": acme},
        "02-10 06:00": {"acme": replace(acme, nodes=["d1", "d2"], arriving=["d2"])},
        "02-10 08:00": {"acme": replace(acme, nodes=["d1", "d2"])},
        "02-11 00:00": {"d1": Hold("quarantined")},
        "02-11 04:00": {"borrower": shared(7, pools={"default": 6, "l40s": 1})},
        "02-11 06:00": {"d1": None},
        "02-12 00:00": {"acme": None},
        "02-12 06:00": {"acme": shared(1, labels={"cost_centre": "second"})},
        "02-20 00:00": {"bank": bank},
        "02-21 00:00": {"bank": replace(bank, leaving=["metal-2"])},
        "03-01 12:00": {"acme": shared(1, labels={"cost_centre": "moved", "region": "eu"}), "sly": None},
        "03-01 13:00": {"sly": shared(0, labels={"region": "another-customer"})},
    }
    for time, decided in changes.items():
        if "d1" in decided:
            ledger_at(at(time)).update_holds(lambda _claims, _holds, decided=decided: decided)
        else:
            ledger_at(at(time)).update_together(lambda _claims, decided=decided: decided)


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def usage_options(tenant=None, **given):
    """For the module tenant_usage. Variables go without their prefix."""
    variables = {f"usage_{name.removesuffix('_')}": value for name, value in given.items()}
    return {"inventory": {"others": {"variables": {"tenant_name": tenant}}, "settings": {"variables": variables}}}
