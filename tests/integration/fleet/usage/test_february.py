"""A month in a real Prometheus. Each expected figure is worked out here from tests/support/usage.py."""

import json
import threading
import urllib.request
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from ansible_collections.gpufleet.tenancy.plugins.module_utils._fleet.usage import settings
from ansible_collections.gpufleet.tenancy.plugins.module_utils._kube import kinds
from lab.pki import Authority
from lab.prometheus import pod, serving
from tests.support import cluster
from tests.support.accounts import kubeconfig_with, token_of
from tests.support.leaks import Traces
from tests.support.running import eventually
from tests.support.usage import (
    A100,
    GPU,
    H100,
    L40S,
    MACHINES,
    RISKY_LABELS,
    T4,
    always_there,
    at,
    backfill,
    hours,
    rows_of,
    samples,
    usage_options,
    write_claims,
)

SMALL, BIG = f"{A100}-MIG-1g.10gb", f"{A100}-MIG-3g.40gb"
RATES = {H100: {"guaranteed": 2.15, "borrowed": "1.005"}, L40S: "0.90", SMALL: 0.1, BIG: 1, T4: 0}
OURS = {"prometheus_labels": {"cluster": "ours"}}
TOKEN = "a-token-for-prometheus"


def day(date):
    return {"from_": f"2026-{date}", "to": f"2026-{date[:3]}{int(date[3:]) + 1}"}


@pytest.fixture(scope="module")
def url(new_ledger, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prometheus")
    backfill(folder, samples())
    with new_ledger() as ledger_at, serving(folder) as address, pytest.MonkeyPatch.context() as patch:
        write_claims(ledger_at)
        patch.setattr(settings, "time", SimpleNamespace(time=lambda: at("03-01 06:02")))
        yield address


@pytest.fixture(scope="module")
def usage(url, modules, tmp_path_factory):
    def run(check_mode=False, **given):
        folder = given.pop("output_dir", None) or tmp_path_factory.mktemp("usage")
        options = usage_options(**{"prometheus_url": url, **OURS, "machines": MACHINES, "output_dir": folder, **given})
        return {**modules.attempt("tenant_usage", check_mode=check_mode, **options), "folder": folder}

    return run


@pytest.fixture
def later(url, monkeypatch):
    """So late that a run keeps none of the days around February unasked."""
    monkeypatch.setattr(settings, "time", SimpleNamespace(time=lambda: at("06-01")))


@pytest.fixture(scope="module")
def february(usage):
    """With no month given, as a schedule runs it on 1 March."""
    result = usage(rates=RATES, currency="EUR", provider="Example & Co")
    assert not result.get("failed"), result["msg"]
    return result


def billed(result, tenant):
    """The tenant's GPU-hours, the guaranteed and the borrowed, by model."""
    rows = [row for row in rows_of(result["folder"] / "usage.csv") if row["tenant"] == tenant]
    return [
        (row["model"], *(Decimal(row[f"{kind}_hours"]) for kind in ("gpu", "guaranteed", "borrowed"))) for row in rows
    ]


@pytest.mark.parametrize(
    ("tenant", "expected"),
    [
        # 4 GPUs for 8 hours less the gap, seen by two exporters; 1 while it pulls its image; 2 while it is cut off.
        ("whole", [(H100, 28 + 1 + 2, 31, 0)]),
        # Its pods cross both ends of the month.
        ("edge", [(H100, 2 + 1, 3, 0)]),
        # A sidecar adds to the containers, and the largest init container counts only where it is larger.
        ("sidecar", [(H100, 3 * 2 + 4 + 2, 12, 0)]),
        # Half for 4 hours, a quarter of the memory for 4, and half of three for 2. KAI's reservations add nothing.
        ("part", [(H100, 2 + 1 + 3, 6, 0)]),
        # The same profile under both strategies. The big one takes three slices of a guarantee of two.
        ("mig", [(SMALL, 2 * 3 + 2, 8, 0), (BIG, 6, 4, 2)]),
        # Two slices of a quarter each, for 8 hours.
        ("slices", [(T4, 4, 4, 0)]),
        # 4 GPUs for 8 hours, with a guarantee of 2 and then 6. What it leaves unused does not cover the other pool.
        ("borrower", [(H100, 32, 2 * 4 + 4 * 4, 8), (L40S, 6, 2, 4)]),
        # None of its annotations and labels lowers this, or moves it to tenant whole.
        # Nor does an init container that never ends, with 2 GPUs beside a sidecar's 2.
        ("sly", [(H100, 4 + 1 + 1 + 1 + 4, 11, 0)]),
        # One node for 48 hours less 6 in quarantine, and one for 40 after it arrived. Then another customer's pod.
        ("acme", [(H100, 8 * (42 + 40), 656, 0), (H100, 2, 2, 0)]),
        # One machine for nine days, and one for one.
        ("bank", [(L40S, 4 * 240, 960, 0)]),
        ("idle", [("", 0, 0, 0)]),
    ],
)
def test_each_tenants_hours(february, tenant, expected):
    assert billed(february, tenant) == expected


def test_nobody_else_is_billed_and_the_gap_is_listed(february):
    rows = rows_of(february["folder"] / "usage.csv")
    assert len({row["tenant"] for row in rows}) == 11
    periods = {
        (row["period_start"], row["period_end"], row["coverage_percent"], row["unrecorded_hours"]) for row in rows
    }
    assert periods == {("2026-02-01T00:00:00Z", "2026-03-01T00:00:00Z", "99.85", "0.00")}
    [gap] = rows_of(february["folder"] / "gaps.csv")
    assert (gap["start"], gap["end"], gap["minutes"]) == ("2026-02-10T12:00:00Z", "2026-02-10T13:00:00Z", "60")


def test_a_reused_name_is_two_tenants_with_their_own_labels_and_statements(february):
    rows = rows_of(february["folder"] / "usage.csv")
    keys = ("tenant", "isolation", "offboarded", "node_hours", "cost_centre", "region")
    # After the month, the second moved to another cost centre and got a region, and sly's name went to another.
    assert [tuple(row[key] for key in keys) for row in rows if row["tenant"] in ("acme", "sly")] == [
        ("acme", "dedicated", "2026-02-12T00:00:00Z", "82.0000", "first", ""),
        ("acme", "shared", "", "0.0000", "second", "eu"),
        ("sly", "shared", "", "0.0000", "", ""),
    ]
    first, second = ((february["folder"] / f"statements/{key}.html").read_text() for key in ("acme.1", "acme"))
    assert ("656.00" in first, "656.00" in second, "<b>second</b>" in first) == (True, False, False)
    # The first was dedicated, and so could not borrow.
    assert ("Borrowed" in first, "Borrowed" in second) == (False, True)


def test_a_statement_names_no_other_tenant(february):
    # Other tenants' names are also words of the page.
    others = ("acme", "bank", "sly", "idle", "sidecar", "metal-", "0042", "cost_centre", T4)
    for ending in ("html", "csv"):
        text = (february["folder"] / f"statements/borrower.{ending}").read_text()
        assert "borrower" in text
        assert [word for word in others if word in text] == []
    assert [row["cost"] for row in rows_of(february["folder"] / "statements/borrower.csv")] == ["59.64", "5.40"]


def test_labels_stay_text(february):
    [row] = [row for row in rows_of(february["folder"] / "usage.csv") if row["tenant"] == "idle"]
    assert (row["cost_centre"], row["note"], row["model"], row["label:model"]) == (
        "0042",
        "'" + RISKY_LABELS["note"],
        "",
        "é",
    )
    for name in ("usage.html", "statements/idle.html"):
        page = (february["folder"] / name).read_text()
        assert "&lt;b&gt;R&amp;D&lt;/b&gt; {{ 7 * 7 }}" in page
        assert [each for each in ("<script", "src=", "url(", "http:", "https:", "<link") if each in page] == []


def test_the_chart_has_each_days_hours(february):
    page = (february["folder"] / "statements/bank.html").read_text()
    assert page.count('title="2026-02-') == 28
    assert [f'title="2026-02-{each}"' in page for each in ("19: 0.00", "20: 192.00", "21: 96.00")] == [True] * 3


def test_focus_has_its_mandatory_columns_and_the_same_money(february):
    rows = rows_of(february["folder"] / "focus.csv")
    filled = """BilledCost ContractedCost EffectiveCost ListCost BillingAccountId BillingCurrency BillingPeriodStart
        BillingPeriodEnd ChargeCategory ChargePeriodStart ChargePeriodEnd InvoiceIssuerName ServiceCategory ServiceName
        ProviderName PublisherName BillingAccountName ChargeDescription PricingQuantity PricingUnit ConsumedQuantity
        ConsumedUnit ServiceProviderName HostProviderName"""
    assert all(row[column] and row["ChargeClass"] == "" for row in rows for column in filled.split())
    own = [row for row in rows if (row["BillingAccountId"], row["SkuId"]) == ("borrower", H100)]
    assert [(row["x_HoursKind"], row["BilledCost"], row["BillingCurrency"]) for row in own] == [
        ("guaranteed", "51.60", "EUR"),
        ("borrowed", "8.04", "EUR"),
    ]
    assert [json.loads(row["Tags"]) for row in rows if row["BillingAccountId"] == "acme.1"] == [
        {"cost_centre": "first"}
    ]
    costs = [row["cost"] for row in rows_of(february["folder"] / "usage.csv")]
    # 745 hours of H100 at 2.15 and 8 at 1.005, 966 of L40S, and the two MIG profiles.
    total = Decimal("1601.75") + Decimal("8.04") + Decimal("869.40") + Decimal("0.80") + 6
    assert sum(map(Decimal, costs)) == sum(Decimal(row["BilledCost"]) for row in rows) == total


def test_what_has_no_price_is_refused_before_any_file(usage, february):
    typo = {**{model: rate for model, rate in RATES.items() if model != L40S}, "NVIDIA-L40": 1}
    for given, message in (
        ({"rates": typo}, "usage_rates has no rate for NVIDIA-L40S"),
        ({"rates": RATES, "machines": []}, "the GPUs of metal-1, metal-2 are not known"),
    ):
        result = usage(**given)
        assert message in result["msg"]
        assert list(result["folder"].iterdir()) == []


def test_machines_that_nobody_described_have_node_hours_and_not_zero_gpu_hours(usage, february):
    result = usage(machines=[], tenant="bank")
    [row] = rows_of(result["folder"] / "usage.csv")
    assert (row["model"], row["gpu_hours"], row["node_hours"]) == ("unknown", "", "240.0000")
    assert "usage_machines" in result["warnings"][0]


def test_too_large_a_gap_leaves_nothing_to_bill_by(usage, february, tmp_path):
    (tmp_path / "statements").mkdir()
    (tmp_path / "statements/notes.html").write_text("The operator's own.")
    assert usage(output_dir=tmp_path, rates=RATES, **day("02-10"), max_gap_percent="4.2%")["usage"]["passed"]
    assert (tmp_path / "focus.csv").exists()
    result = usage(output_dir=tmp_path, rates=RATES, **day("02-10"))
    assert (result["usage"]["passed"], result["usage"]["rows"]) == (False, [])
    assert "Only 95.83% was measured: 1 h in 1 gap." in result["summary"][-1]
    assert sorted(path.name for path in tmp_path.rglob("[!.]*.*")) == ["gaps.csv", "notes.html", "usage.html"]


def test_a_run_that_fails_leaves_no_earlier_bill(usage, february, tmp_path):
    usage(output_dir=tmp_path, month="2026-03")
    assert usage(output_dir=tmp_path, month="2026-03", rates={T4: 1}, check_mode=True)["failed"]
    assert (tmp_path / "usage.csv").exists()
    assert "has no rate" in usage(output_dir=tmp_path, month="2026-03", rates={T4: 1})["msg"]
    assert list(tmp_path.rglob("[!.]*.*")) == []


@pytest.mark.parametrize("labels", [{}, {"cluster": "theirs"}])
def test_another_clusters_series_are_refused(usage, february, labels):
    assert "seems to watch another cluster" in usage(month="2026-03", prometheus_labels=labels)["msg"]


def test_the_hosts_own_series_are_known_by_its_pods(usage, february, kube, name, tmp_path):
    cluster.ready_for_pods(kube, "kube-system")
    with cluster.existing(kube, kinds.POD, cluster.pod(name, namespace="kube-system")):
        uid, times = kube.get(kinds.POD, name, "kube-system")["metadata"]["uid"], hours("03-01", 0, 7)
        own = [each.labelled(uid=uid) for each in pod(f"kube-system/{name}", "h1", times)]
        backfill(tmp_path, [*always_there(times), *own])
        with serving(tmp_path) as address:
            assert usage(month="2026-03", prometheus_url=address, prometheus_labels={})["usage"]["passed"]


def test_the_current_month_is_counted_until_now_and_today_is_not_kept(usage, february, kube):
    result = usage(month="2026-03")
    assert (billed(result, "edge"), result["usage"]["end"]) == ([(H100, 6, 6, 0)], "2026-03-01T06:00:00Z")
    assert "has not ended" in result["warnings"][0]
    assert not kube.get(kinds.CONFIG_MAP, "usage-2026-03-01", "gpufleet-system")


def test_what_came_before_the_record_is_said(usage, february):
    result = usage(**day("01-30"))
    rows = [
        (row["tenant"], row["model"], row["gpu_hours"], row["unclassified_hours"]) for row in result["usage"]["rows"]
    ]
    assert rows == [
        ("old", H100, "40.0000", "0.0000"),
        ("whole", H100, "6.0000", "6.0000"),
        ("whole", "unknown", "1.0000", "1.0000"),
    ]
    said = "not on record from 2026-01-30 00:00 to 2026-01-31 00:00"
    assert said in result["warnings"][0]
    assert said in (result["folder"] / "statements/whole.html").read_text()
    assert "add the key unclassified" in usage(**day("01-30"), rates={**RATES, "unknown": 1})["msg"]


@pytest.mark.parametrize(
    ("date", "minutes", "cause"),
    [
        ("03-02", 180, "allow-list of pod annotations"),
        ("03-03", 1440, "allow-list of node labels"),
        ("03-04", 1440, "kube_pod_status_phase is missing, or the scrape has overwritten its namespace"),
        ("03-05", 1440, "kube_pod_container_resource_requests is missing"),
        ("03-06", 120, "nvidia.com/gpu.memory is not exported"),
        ("03-07", 1440, "no samples"),
        ("03-08", 60, "has a DRA claim"),
    ],
)
def test_an_empty_answer_is_not_zero_use(usage, later, date, minutes, cause):
    result = usage(check_mode=True, **day(date), max_gap_percent=1 if "allow-list" in cause or minutes < 1440 else 100)
    [gap] = result["usage"]["gaps"]
    assert (result["usage"]["passed"], gap["minutes"]) == (False, minutes)
    assert cause in gap["cause"]
    assert cause in result["summary"][-1]


def test_check_mode_keeps_and_writes_nothing(usage, later, kube):
    result = usage(check_mode=True, **day("03-01"))
    assert (result["changed"], result["usage"]["passed"], list(result["folder"].iterdir())) == (True, True, [])
    assert not kube.get(kinds.CONFIG_MAP, "usage-2026-03-01", "gpufleet-system")


@pytest.fixture
def front(url):
    """An HTTPS proxy with its own authority that wants a token, as sites put before Prometheus."""
    authority, direct = Authority.create("private"), urllib.request.build_opener(urllib.request.ProxyHandler({}))

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            is_allowed = self.headers["Authorization"] == f"Bearer {TOKEN}"
            reply = json.load(direct.open(url + self.path.removeprefix("/prometheus"))) if is_allowed else {}
            self.send_response(200 if is_allowed else 401)
            self.end_headers()
            self.wfile.write(json.dumps(reply | server.additions).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = authority.server_context("127.0.0.1").wrap_socket(server.socket, server_side=True)
        server.additions = {}
        server.variables = {
            "prometheus_url": f"https://127.0.0.1:{server.server_port}/prometheus/",
            "prometheus_ca_cert": authority.cert,
            "prometheus_token": TOKEN,
        }
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


def test_a_prometheus_behind_a_token_and_a_private_authority(usage, february, front):
    def attempt(**changes):
        return usage(month="2026-03", **front.variables | changes)

    assert billed(attempt(), "edge") == [(H100, 6, 6, 0)]
    assert "answered 401. Check usage_prometheus_token" in attempt(prometheus_token="wrong")["msg"]
    assert "Check usage_prometheus_ca_cert" in attempt(prometheus_ca_cert="")["msg"]
    front.additions = {"warnings": ["store 2 is down"]}
    assert "may have left data out: store 2 is down" in attempt()["msg"]
    front.additions = {"status": "fine"}
    assert "does not answer as Prometheus would" in attempt()["msg"]


def test_a_prometheus_that_only_a_service_leads_to(usage, february, url, lab, kube, name):
    spec = {"selector": {"app": name}, "ports": [{"name": "web", "port": 80, "targetPort": 9090}]}
    cluster.ready_for_pods(kube, "default")
    with (
        cluster.existing(kube, kinds.POD, cluster.pod(name, labels={"app": name})),
        cluster.existing(kube, kinds.SERVICE, kinds.SERVICE.new(name, "default", spec=spec)),
    ):
        lab.route(cluster.running(kube, name, "default")["status"]["podIP"], 9090, urlsplit(url).port)
        eventually(lambda: "9090" in cluster.kubectl("get", "endpoints", name).stdout)
        result = usage(month="2026-03", prometheus_url=f"http://{name}.default.svc")
    assert billed(result, "edge") == [(H100, 6, 6, 0)]
    assert "asked through the host" in usage(month="2026-03", prometheus_url="http://none.default.svc:9090")["msg"]


@pytest.mark.slow
def test_the_playbook_with_the_shipped_account(february, front, lab, playbooks, tmp_path):
    (tmp_path / "ca.pem").write_text(front.variables["prometheus_ca_cert"])
    variables = {**front.variables, **OURS, "prometheus_ca_cert": "ca.pem", "machines": MACHINES, "rates": RATES}
    inventory = tmp_path / "hosts.yml"
    labels = json.dumps({f"usage_{key}": value for key, value in variables.items()})
    inventory.write_text(f"all:\n  vars: {labels[:-1]}, usage_month: 2026-02-01}}\n")
    traces, account = Traces(tmp_path / "traces"), playbooks.write(kubeconfig_with(lab, token_of(lab, "onboard")))
    env = {**traces.environment, "KUBECONFIG": str(account), "TZ": "Pacific/Auckland"}

    done = playbooks.run("gpufleet.tenancy.usage", "-i", inventory, "-e", "usage_currency=EUR", env=env, cwd=tmp_path)
    assert f"bank: 960.00 GPU-hours of {L40S}, 864.00 EUR" in done.succeeded().text
    written = tmp_path / "usage-reports/2026-02"
    assert (written / "usage.csv").read_text() == (february["folder"] / "usage.csv").read_text()
    traces.keep(done.output)
    assert traces.of({"token": TOKEN}, written) == []

    strict = ("-e", f"usage_max_gap_percent=0 usage_prometheus_ca_cert={tmp_path}/ca.pem", "--check")
    failed = playbooks.run("usage.yml", "-i", inventory, *strict)
    assert (failed.code, "Gap: 2026-02-10 12:00 to 2026-02-10 13:00" in failed.text) == (2, True)


def test_kept_days_outlive_prometheus_and_only_a_better_one_replaces_them(usage, february, tmp_path):
    """This is the last test, since it fills the gap."""
    train = pod("tenant-whole/train", "h1", hours("02-10", 8, 16), {GPU: 4})
    full = [*always_there(hours("02-10", 0, 24)), *train]
    # It has the hour that was missing, and so more minutes, but has dropped the day's first ten.
    worse = [part.labelled(cluster="worse") for each in full for part in each.without((0, at("02-10 00:10")))]
    backfill(tmp_path, [*worse, *(each.labelled(cluster="better") for each in full)], scrape_seconds=30)
    with serving(tmp_path) as address:
        again = usage(prometheus_url=address, prometheus_labels={"cluster": "worse"}, rates=RATES, currency="EUR")
        better = usage(prometheus_url=address, prometheus_labels={"cluster": "better"})
    assert (february["changed"], again["changed"], again["usage"]) == (True, False, february["usage"])
    assert (better["changed"], better["usage"]["gaps"], billed(better, "whole")) == (True, [], [(H100, 35, 35, 0)])
