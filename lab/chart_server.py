"""Serves the archives in one folder three ways: as a public and a private Helm repository, and as an OCI registry."""

import hashlib
import io
import json
import secrets
import shutil
import tarfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import yaml
from aiohttp import web
from aiohttp.typedefs import Handler

from . import layout, pki
from .host import Host, upstream_copy
from .objects import Json
from .upstream.systems import real_systems

USERNAME = "charts"
MANIFEST_TYPE = "application/vnd.oci.image.manifest.v1+json"
VCLUSTER_VERSIONS = {"0.34.7": "v1.35.0", "0.35.3": "v1.36.0", "0.36.1": "v1.36.0", "0.37.0": "v1.36.0"}
"""Each version of the stand-in chart, with its default Kubernetes."""


@dataclass(frozen=True)
class Chart:
    file: str
    metadata: Json
    archive: bytes

    @property
    def tag(self) -> str:
        return str(self.metadata["version"]).replace("+", "_")

    @property
    def config(self) -> bytes:
        return json.dumps(self.metadata, default=str).encode()

    @property
    def manifest(self) -> bytes:
        def describe(kind: str, blob: bytes) -> Json:
            return {"mediaType": f"application/vnd.cncf.helm.{kind}", "digest": _digest(blob), "size": len(blob)}

        config, layer = describe("config.v1+json", self.config), describe("chart.content.v1.tar+gzip", self.archive)
        return json.dumps(
            {"schemaVersion": 2, "mediaType": MANIFEST_TYPE, "config": config, "layers": [layer]}
        ).encode()


async def start(host: Host) -> dict[str, str]:
    layout.CHARTS.mkdir()
    _package_all()
    password = secrets.token_urlsafe()

    @web.middleware
    async def login(request: web.Request, handler: Handler) -> web.StreamResponse:
        known = request.headers.get("Authorization") == f"Basic {pki.encode(f'{USERNAME}:{password}')}"
        if not known and not request.path.startswith("/public/"):
            raise web.HTTPUnauthorized(headers={"WWW-Authenticate": 'Basic realm="charts"'})
        return await handler(request)

    app = web.Application(middlewares=[login])
    app.router.add_get("/{repository:public|private}/index.yaml", _index)
    app.router.add_get("/{repository:public|private}/{file}", _archive)
    app.router.add_get("/v2/", _ping)
    app.router.add_get("/v2/charts/{name}/tags/list", _tags)
    app.router.add_get("/v2/charts/{name}/manifests/{reference}", _manifest)
    app.router.add_get("/v2/charts/{name}/blobs/{digest}", _blob)
    server = await host.serve(app)
    return {
        "charts_url": f"https://{server}/public",
        "private_charts_url": f"https://{server}/private",
        "oci_url": f"oci://{server}/charts",
        "chart_username": USERNAME,
        "chart_password": password,
    }


async def _index(_: web.Request) -> web.Response:
    entries: dict[str, list[Json]] = {}
    for chart in _charts():
        entry = {**chart.metadata, "urls": [chart.file], "digest": hashlib.sha256(chart.archive).hexdigest()}
        entries.setdefault(chart.metadata["name"], []).append(entry)
    return web.Response(text=yaml.safe_dump({"apiVersion": "v1", "entries": entries}))


async def _archive(request: web.Request) -> web.Response:
    for chart in _charts():
        if chart.file == request.match_info["file"]:
            return web.Response(body=chart.archive, content_type="application/gzip")
    raise web.HTTPNotFound


async def _ping(_: web.Request) -> web.Response:
    return web.json_response({})


async def _tags(request: web.Request) -> web.Response:
    tags = [chart.tag for chart in _versions(request)]
    return web.json_response({"name": f"charts/{request.match_info['name']}", "tags": tags})


async def _manifest(request: web.Request) -> web.Response:
    for chart in _versions(request):
        if request.match_info["reference"] in (chart.tag, _digest(chart.manifest)):
            return _content(chart.manifest, MANIFEST_TYPE)
    raise web.HTTPNotFound


async def _blob(request: web.Request) -> web.Response:
    for chart in _versions(request):
        for blob in (chart.config, chart.archive):
            if _digest(blob) == request.match_info["digest"]:
                return _content(blob, "application/octet-stream")
    raise web.HTTPNotFound


def _content(blob: bytes, media_type: str) -> web.Response:
    return web.Response(body=blob, content_type=media_type, headers={"Docker-Content-Digest": _digest(blob)})


def _digest(blob: bytes) -> str:
    return f"sha256:{hashlib.sha256(blob).hexdigest()}"


def _versions(request: web.Request) -> list[Chart]:
    return [chart for chart in _charts() if chart.metadata["name"] == request.match_info["name"]]


def _charts() -> list[Chart]:
    return [_read(path, path.stat().st_mtime_ns) for path in sorted(layout.CHARTS.glob("*.tgz"))]


@cache
def _read(path: Path, _modified: int) -> Chart:
    with tarfile.open(path) as archive:
        member = next(member for member in archive if Path(member.name).parts[1:] == ("Chart.yaml",))
        return Chart(path.name, yaml.safe_load(archive.extractfile(member) or ""), path.read_bytes())


def _package_all() -> None:
    real = {system.chart: system.archives for system in real_systems()}
    for file in (layout.PACKAGE / "charts").glob("*/Chart.yaml"):
        if file.parent.name in real:
            for archive in real[file.parent.name]:
                shutil.copy(archive, layout.CHARTS)
            continue
        metadata = yaml.safe_load(file.read_text())
        own = str(metadata["version"])
        if file.parent.name != "vcluster":
            for version in (own, *metadata.get("annotations", {}).get("lab.gpufleet.io/also-served-as", "").split()):
                _package(file.parent, version, {"Chart.yaml": (own, version)})
            continue
        for version, kubernetes in VCLUSTER_VERSIONS.items():
            _package(
                file.parent,
                version,
                {"Chart.yaml": (own, version), "values.yaml": (VCLUSTER_VERSIONS[own], kubernetes)},
            )


def _package(folder: Path, version: str, replacements: Mapping[str, tuple[str, str]]) -> None:
    """Serve a chart as this version, with a text replaced in some of its files."""
    with tarfile.open(layout.CHARTS / f"{folder.name}-{version}.tgz", "w:gz") as archive:
        for path in sorted(filter(Path.is_file, folder.rglob("*"))):
            content = upstream_copy(path).read_text().replace(*replacements.get(path.name, ("", ""))).encode()
            member = tarfile.TarInfo(str(path.relative_to(folder.parent)))
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
