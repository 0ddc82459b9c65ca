"""Internal: where a task's chart really comes from, after overrides and mirrors."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from .._core.data import Object
from .._core.errors import Failure
from .._helm.chart import Chart, ChartFiles
from .apps import App
from .request import Request


def chart_of(app: App, override: Object, request: Request) -> Chart:
    chart = Chart(
        name=app.chart["name"],
        version=app.chart["version"],
        repo_url=app.chart["repoURL"],
        username=app.chart["username"],
        password=app.chart["password"],
        validate_certs=not app.chart.get("insecureSkipTlsVerify"),
    )
    if not chart.repo_url and chart.name.startswith("oci://"):
        repo_url, __, name = chart.name.rpartition("/")
        chart = replace(chart, repo_url=repo_url, name=name)
    given = {key: value for key, value in override.items() if value not in (None, "")}
    if "path" in given:
        if not ChartFiles(Path(given["path"])).version:
            raise Failure(f"{given['path']} holds no Chart.yaml with a version", "correct the path in overrides.")
        return Chart(name=chart.name, path=given["path"])
    if "repo_url" in given:
        chart = Chart(chart.name, chart.version)
    elif given.get("validate_certs"):
        del given["validate_certs"]
    chart = replace(chart, **given)
    if not chart.repo_url:
        raise Failure(f"{app.where}config.chart has no repoURL", "add it, or give the task a chart in overrides.")
    chart = _through_repository(chart, request)
    if not chart.password and (app.chart.get("usernameRef") or app.chart.get("passwordRef")):
        fix = f"give {chart.repo_url} a username and password in chart_repositories"
        if chart.repo_url == app.chart["repoURL"]:
            raise Failure(f"{app.where}config.chart takes its login from a vCluster Platform project", f"{fix}.")
    return chart


def _through_repository(chart: Chart, request: Request) -> Chart:
    repository = _repository(chart.repo_url, request)
    if not repository:
        return chart
    # A login that was meant for the original is not sent to a mirror.
    if repository.get("mirror"):
        chart = Chart(chart.name, chart.version, mirrored(chart.repo_url, request))
    settings = {key: repository[key] for key in ("username", "password", "ca_cert") if repository.get(key)}
    return replace(chart, **settings, validate_certs=chart.validate_certs and repository["validate_certs"])


def mirrored(url: str, request: Request) -> str:
    repository = _repository(url, request)
    if not repository.get("mirror"):
        return url
    return str(repository["mirror"].rstrip("/") + url[len(repository["url"].rstrip("/")) :])


def _repository(url: str, request: Request) -> Object:
    """Return the chart_repositories entry with the longest url that equals this one or is a parent of it."""
    matching = [each for each in request.chart_repositories if f"{url}/".startswith(each["url"].rstrip("/") + "/")]
    return max(matching, key=lambda each: len(each["url"]), default={})
