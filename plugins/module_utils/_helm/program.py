"""Internal: the one Helm wrapper, for Helm 3.14 or later and Helm 4. Secrets travel in private files, never argv."""

from __future__ import annotations

import base64
import contextlib
import json
import math
import os
import re
import shutil
import subprocess
import threading
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from urllib.parse import urlsplit

from .._data import Object, to_quoted_yaml
from .._errors import Failure
from .._kube.client import Kube
from .._run import Deadline
from .chart import Chart, ChartFiles
from .downloads import download_once
from .kubeconfig import kubeconfig_of
from .release import DIGEST_LABEL, NO_DIGEST, find_release

with contextlib.suppress(ImportError):
    import tenacity

HELM_OPTIONS: Object = {"helm_binary": {"type": "path", "default": "helm"}}

_OLDEST = (3, 14)
_LOCAL_SECONDS = 120
_PASSING_FAULT = re.compile(
    r"connection refused|connection reset|i/o timeout|TLS handshake timeout|unexpected EOF|failed calling webhook"
    r"|too many requests|\b50[234] |currently unable to handle|the object has been modified|etcdserver:",
    re.IGNORECASE,
)


class HelmError(Failure):
    pass


@contextlib.contextmanager
def helm_for(kube: Kube, binary: str) -> Iterator[Helm]:
    with TemporaryDirectory(prefix="gpufleet-helm-") as scratch:
        yield Helm(kube, binary, Path(scratch))


class Helm:
    """Acts on the same cluster, as the same user, as its Kubernetes client. Threads may share one."""

    def __init__(self, kube: Kube, binary: str, scratch: Path) -> None:
        self._kube, self._binary, self._scratch = kube, binary, scratch
        self._fetched: dict[Chart, ChartFiles] = {}
        self._fetching = threading.Lock()

    def fetch(self, chart: Chart) -> ChartFiles:
        """The chart on this machine, downloaded at most once."""
        if chart.path:
            files = ChartFiles(Path(chart.path).absolute())
            if not files.version:
                raise Failure(f"{files.path} holds no Chart.yaml with a version; correct the chart's path.")
            return files
        with self._fetching:
            if chart not in self._fetched:
                shared = self._kube.run.shared_folder
                self._fetched[chart] = download_once(shared, chart, self._pull) if shared else self._pull(chart)
            return self._fetched[chart]

    def template(self, name: str, namespace: str, chart: Chart, values: Object, *flags: str) -> str:
        """Render without a cluster, which also checks the values against the chart's schema."""
        arguments = ["template", name, str(self.fetch(chart).path), f"--namespace={namespace}", "--values=-", *flags]
        return self.run(arguments, f"chart {chart} does not accept its values", stdin=to_quoted_yaml(values))

    def install(self, name: str, namespace: str, chart: Chart, values: Object, deadline: Deadline, *flags: str) -> None:
        """Install or upgrade, also from a stuck release, so hold a lock. It waits for hooks, not for workloads."""
        files = self.fetch(chart)
        digest = files.digest if chart.path else NO_DIGEST
        arguments = ["upgrade", name, str(files.path), "--install", "--values=-", "--reset-values", *flags]
        arguments += [f"--labels={DIGEST_LABEL}={digest}"]
        # Helm 3's three-way merge, so that both repair drift alike and either can upgrade the other's release.
        arguments += ["--server-side=false"] if self.major_version >= 4 else []
        for attempt in _retrying(deadline.remaining):
            with attempt:
                self._unstick(name, namespace, deadline)
                self._on_cluster(arguments, namespace, f"cannot install {name}", deadline, to_quoted_yaml(values))

    def uninstall(self, name: str, namespace: str, deadline: Deadline) -> None:
        for attempt in _retrying(deadline.remaining):
            with attempt:
                # Helm's --ignore-not-found would also hide a refused or failed read of the release.
                if find_release(self._kube, name, namespace):
                    self._on_cluster(["uninstall", name], namespace, f"cannot remove {name}", deadline)

    @cached_property
    def major_version(self) -> int:
        version = self._execute(["version", "--short"], "cannot tell its version", "", _LOCAL_SECONDS).strip()
        numbers = tuple(int(number) for number in re.findall(r"\d+", version)[:2])
        if numbers < _OLDEST:
            raise Failure(f"{self._binary} is Helm {version}; install 3.14 or later, or set helm_binary.")
        return numbers[0]

    def run(self, arguments: Sequence[str], failure: str, *, stdin: str = "", seconds: float = _LOCAL_SECONDS) -> str:
        __ = self.major_version
        return self._execute(arguments, failure, stdin, seconds)

    def folder(self) -> Path:
        """A new private folder that goes away with this wrapper."""
        return Path(mkdtemp(dir=self._scratch))

    def _unstick(self, name: str, namespace: str, deadline: Deadline) -> None:
        release = find_release(self._kube, name, namespace)
        if release and release.status == "uninstalling":
            self.uninstall(name, namespace, deadline)
        elif release and release.status.startswith("pending-"):
            release.mark_failed(self._kube)

    def _on_cluster(
        self, arguments: Sequence[str], namespace: str, failure: str, deadline: Deadline, stdin: str = ""
    ) -> None:
        self._kube.before_write()
        kubeconfig = self.folder() / "kubeconfig"
        kubeconfig.write_text(json.dumps(kubeconfig_of(self._kube)))
        seconds = max(1, math.ceil(deadline.remaining))
        flags = [f"--kubeconfig={kubeconfig}", f"--namespace={namespace}", f"--timeout={seconds}s"]
        self.run([*arguments, *flags], failure, stdin=stdin, seconds=seconds + 30)

    def _pull(self, chart: Chart) -> ChartFiles:
        folder = self.folder()
        failure = f"cannot fetch chart {chart} (check its address, version and credentials)"
        tls = [f"--ca-file={chart.ca_cert}"] if chart.ca_cert else []
        tls += [] if chart.validate_certs else ["--insecure-skip-tls-verify"]
        flags = [f"--repository-config={folder}/repositories.yaml", f"--repository-cache={folder}/cache", *tls]
        pull = ["pull", f"--destination={folder}", f"--version={chart.version}", *flags]
        for attempt in _retrying(3):
            with attempt:
                if chart.repo_url.startswith("oci://"):
                    login = _registry_login(chart, folder)
                    self.run([*pull, *login, "--", f"{chart.repo_url.rstrip('/')}/{chart.name}"], failure)
                else:
                    login = [f"--username={chart.username}", "--password-stdin"] if chart.username else []
                    add = ["repo", "add", "--force-update", *flags, *login, "--", "source", chart.repo_url]
                    self.run(add, failure, stdin=chart.password)
                    self.run([*pull, "--", f"source/{chart.name}"], failure)
        return ChartFiles(next(folder.glob("*.tgz")))

    def _execute(self, arguments: Sequence[str], failure: str, stdin: str, seconds: float) -> str:
        program = shutil.which(self._binary)
        if not program:
            raise Failure(
                f"cannot find {self._binary}; install Helm or set helm_binary. To install: "
                "curl -fsSL https://raw.githubusercontent.com/helm/helm/main/scripts/get-helm-3 | bash"
            )
        # These would send Helm to another cluster or store than the task's, or make it print the values.
        ignored = ("HELM_KUBE", "HELM_DRIVER", "HELM_NAMESPACE", "HELM_DEBUG")
        environment = {key: value for key, value in os.environ.items() if not key.startswith(ignored)}
        environment["KUBECONFIG"] = str(self._scratch / "no-cluster")
        try:
            done = subprocess.run(
                [program, *arguments],
                input=stdin.encode(),
                capture_output=True,
                env=environment,
                timeout=seconds,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise Failure(f"{failure}: Helm did not finish in {seconds:g} s; run again.") from None
        if done.returncode:
            raise HelmError(f"{failure}. Helm says: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout.decode()


def _retrying(seconds: float) -> tenacity.Retrying:
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(lambda e: isinstance(e, HelmError) and bool(_PASSING_FAULT.search(str(e)))),
        stop=tenacity.stop_after_delay(min(seconds, _LOCAL_SECONDS)),
        wait=tenacity.wait_exponential(multiplier=0.5, max=10),
        reraise=True,
    )


def _registry_login(chart: Chart, folder: Path) -> list[str]:
    if not chart.username:
        return []
    login = base64.b64encode(f"{chart.username}:{chart.password}".encode()).decode()
    (folder / "registry.json").write_text(json.dumps({"auths": {urlsplit(chart.repo_url).netloc: {"auth": login}}}))
    return [f"--registry-config={folder}/registry.json"]
