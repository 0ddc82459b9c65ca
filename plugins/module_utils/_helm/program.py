"""Internal: the one Helm wrapper, for Helm 3.14 or later and Helm 4. Secrets travel in private files, never argv."""

from __future__ import annotations

import base64
import contextlib
import copy
import json
import math
import os
import re
import shutil
import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple
from functools import cache, cached_property, partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Any
from urllib.parse import urlsplit

from .._core.data import Object, to_quoted_yaml
from .._core.errors import Failure, listed
from .._core.run import Deadline
from .._core.scratch import scratch_folder, secret_file
from .._kube.client import Kube
from .._kube.kubeconfig import shell_folder
from .chart import Chart, ChartFiles
from .custom_resources import repairing_custom_resources
from .faults import HelmError, Unrecorded, dropped_fields, retrying
from .kubeconfig import HelmKubeconfig
from .process import run_watched
from .release import (
    DIGEST_LABEL,
    NO_DIGEST,
    Rendering,
    check_history_is_ours,
    find_release,
    open_revisions,
    rendering_of,
)
from .shared import once

HELM_OPTIONS: Object = {"helm_binary": {"type": "path", "default": "helm"}}

_OLDEST = (3, 14)
_LOCAL_SECONDS = 120
# With Go's default, Helm spends a third of its time collecting garbage.
_GO_TUNING = {"GOGC": "400", "GOMEMLIMIT": "512MiB"}


@contextlib.contextmanager
def helm_for(kube: Kube, binary: str) -> Iterator[Helm]:
    """Yield a wrapper. Its scratch folder needs a watchdog process, and so is made only once Helm is used."""
    with contextlib.ExitStack() as exits:
        making, make = threading.Lock(), cache(lambda: exits.enter_context(scratch_folder()))

        def scratch() -> Path:
            with making:
                return make()

        yield Helm(kube, binary, scratch)


class Helm:
    """Runs Helm on the same cluster, as the same user, as its Kubernetes client. Threads may share one."""

    def __init__(self, kube: Kube, binary: str, scratch: Callable[[], Path]) -> None:
        self._kube, self._binary, self._scratch = kube, binary, scratch
        self._check: Callable[[], None] = lambda: None

    @property
    def plugins_folder(self) -> Path:
        return self._scratch() / "plugins"

    @property
    def _shared(self) -> Path:
        return self._kube.run.shared_folder or self._scratch()

    def checking(self, check: Callable[[], None]) -> Helm:
        """Return a copy that calls `check` while Helm acts on the cluster, and kills Helm if that raises."""
        watched = copy.copy(self)
        watched._check = check
        return watched

    def fetch(self, chart: Chart) -> ChartFiles:
        """Return the chart's local files, downloading them at most once."""
        if chart.path:
            files = ChartFiles(Path(chart.path).absolute())
            if not files.version:
                raise Failure(f"{files.path} holds no Chart.yaml with a version", "correct the chart's path.")
            return files
        # The cache key includes the credentials, so that wrong ones fail whichever tenant comes first.
        return ChartFiles(once(self._shared, astuple(chart), lambda: self._pull(chart)), self._shared)

    def check(self, name: str, namespace: str, chart: Chart, values: Object) -> None:
        """Render the chart so that it refuses bad values. Releases that differ only in name are checked once."""
        question = (self._program, self.fetch(chart).digest, json.dumps([namespace, values]).split(name))

        def accepted() -> bytes:
            self.template(name, namespace, chart, values)
            return b""

        once(self._shared, question, accepted)

    def template(self, name: str, namespace: str, chart: Chart, values: Object, *flags: str) -> str:
        """Render a chart without a cluster, which also checks the values against the chart's schema."""
        arguments = ["template", name, str(self.fetch(chart).path), f"--namespace={namespace}", "--values=-", *flags]
        return self.run(arguments, f"chart {chart} does not accept its values", stdin=to_quoted_yaml(values))

    def dry_run(
        self, name: str, namespace: str, chart: Chart, values: Object, deadline: Deadline, *flags: str, retry: bool
    ) -> Rendering:
        """Render what an install or upgrade would apply, with the cluster's versions and objects. It writes nothing."""
        flags = (*flags, "--dry-run=server", "--output=json")
        upgrade = partial(self._upgrade, name, namespace, chart, values, deadline, flags)
        done = self._retrying(deadline)(upgrade) if retry else upgrade()
        return rendering_of(json.loads(done.stdout))

    def install(self, name: str, namespace: str, chart: Chart, values: Object, deadline: Deadline, *flags: str) -> None:
        """Install or upgrade a release, even a stuck one, so hold a lock. It waits for hooks, not for workloads."""

        def upcoming() -> list[Object]:
            return self.dry_run(name, namespace, chart, values, deadline, *flags, retry=False).manifests

        self.fetch(chart)
        check_history_is_ours(self._kube, name, namespace)
        earlier = open_revisions(self._kube, name, namespace)
        for attempt in self._retrying(deadline):
            with attempt:
                self.unstick(name, namespace, deadline)
                with repairing_custom_resources(self._kube, earlier, upcoming):
                    log = self._upgrade(name, namespace, chart, values, deadline, flags).stderr.decode(errors="replace")
                if dropped := listed(dropped_fields(log)):
                    fix = "check their spelling, and the versions of the cluster and its CRDs"
                    self._kube.run.warn(f"The cluster dropped unknown fields of {namespace}/{name}: {dropped}; {fix}.")
                # Helm reports success even if its last write failed.
                release = find_release(self._kube, name, namespace)
                if not release or release.status != "deployed":
                    raise Unrecorded(f"cannot install {name}: Helm did not record that it is deployed", "run again.")
                release.prune(self._kube, earlier)

    def roll_back(self, name: str, namespace: str, revision: int, deadline: Deadline) -> None:
        """Go back to an earlier revision, whose chart need not be at hand. Hold a lock."""
        flags = ["--server-side=false"] if self.major_version >= 4 else []
        check_history_is_ours(self._kube, name, namespace)
        self.unstick(name, namespace, deadline)
        self._on_cluster(["rollback", name, str(revision), *flags], namespace, f"cannot roll {name} back", deadline)

    def uninstall(self, name: str, namespace: str, deadline: Deadline) -> None:
        for attempt in self._retrying(deadline):
            with attempt:
                # Helm's --ignore-not-found would also hide a refused or failed read of the release.
                if find_release(self._kube, name, namespace):
                    check_history_is_ours(self._kube, name, namespace)
                    self._on_cluster(["uninstall", name], namespace, f"cannot remove {name}", deadline)

    @cached_property
    def major_version(self) -> int:
        def ask() -> bytes:
            return self._execute(["version", "--short"], "cannot tell its version", "", _LOCAL_SECONDS).stdout

        version = once(self._shared, (self._program, self._program.stat().st_ctime_ns), ask).read_text().strip()
        numbers = tuple(int(number) for number in re.findall(r"\d+", version)[:2])
        if numbers < _OLDEST:
            raise Failure(f"{self._binary} is Helm {version}", "install 3.14 or later, or set helm_binary.")
        return numbers[0]

    def run(self, arguments: Sequence[str], failure: str, *, stdin: str = "", seconds: float = _LOCAL_SECONDS) -> str:
        __ = self.major_version
        return self._execute(arguments, failure, stdin, seconds).stdout.decode()

    def folder(self) -> Path:
        """Create a private folder that is removed with this wrapper."""
        return Path(mkdtemp(dir=self._scratch()))

    @cached_property
    def _program(self) -> Path:
        program = shutil.which(self._binary)
        if not program:
            raise Failure(
                f"cannot find {self._binary}",
                "install Helm or set helm_binary. To install: curl -fsSL "
                "https://raw.githubusercontent.com/helm/helm/main/scripts/get-helm-4 | bash",
            )
        return Path(program).absolute()

    def _retrying(self, deadline: Deadline) -> Any:
        return retrying(min(deadline.remaining, self._kube.recovery_seconds), self._kube.is_starting)

    def _upgrade(
        self, name: str, namespace: str, chart: Chart, values: Object, deadline: Deadline, flags: Sequence[str]
    ) -> subprocess.CompletedProcess[bytes]:
        files = self.fetch(chart)
        digest = files.digest if chart.path else NO_DIGEST
        arguments = ["upgrade", name, str(files.path), "--install", "--values=-", "--reset-values", *flags]
        arguments += [f"--labels={DIGEST_LABEL}={digest}"]
        # Server-side apply refuses charts that Helm 3 installed, for a repeated env name or an unknown field.
        arguments += ["--server-side=false"] if self.major_version >= 4 else []
        return self._on_cluster(arguments, namespace, f"cannot install {name}", deadline, to_quoted_yaml(values))

    def unstick(self, name: str, namespace: str, deadline: Deadline) -> None:
        """Finish the uninstall, or fail the pending revision, that a killed Helm left. The caller must hold a lock."""
        release = find_release(self._kube, name, namespace)
        if release and release.status == "uninstalling":
            self.uninstall(name, namespace, deadline)
        elif release and release.status.startswith("pending-"):
            release.mark_failed(self._kube)

    def _on_cluster(
        self, arguments: Sequence[str], namespace: str, failure: str, deadline: Deadline, stdin: str = ""
    ) -> subprocess.CompletedProcess[bytes]:
        self._kube.before_write()
        __ = self.major_version
        seconds = max(1, math.ceil(deadline.remaining))
        with HelmKubeconfig(self._kube, self.folder()) as kubeconfig:
            flags = [f"--kubeconfig={kubeconfig.path}", f"--namespace={namespace}", f"--timeout={seconds}s"]
            return self._execute([*arguments, *flags], failure, stdin, seconds + 30, kubeconfig)

    def _pull(self, chart: Chart) -> bytes:
        folder = self.folder()
        failure = f"cannot fetch chart {chart} (check its address, version and credentials)"
        tls = [f"--ca-file={chart.ca_cert}"] if chart.ca_cert else []
        tls += [] if chart.validate_certs else ["--insecure-skip-tls-verify"]
        flags = [f"--repository-config={folder}/repositories.yaml", f"--repository-cache={folder}/cache", *tls]
        pull = ["pull", f"--destination={folder}", f"--version={chart.version}", *flags]
        for attempt in retrying(3):
            # Helm saves a repository's password in its list of repositories.
            with attempt, secret_file(folder / "repositories.yaml", ""), _registry_login(chart, folder) as login:
                if chart.repo_url.startswith("oci://"):
                    self.run([*pull, *login, "--", f"{chart.repo_url.rstrip('/')}/{chart.name}"], failure)
                else:
                    user = [f"--username={chart.username}", "--password-stdin"] if chart.username else []
                    add = ["repo", "add", "--force-update", *flags, *user, "--", "source", chart.repo_url]
                    self.run(add, failure, stdin=chart.password)
                    self.run([*pull, "--", f"source/{chart.name}"], failure)
        return next(folder.glob("*.tgz")).read_bytes()

    def _execute(
        self,
        arguments: Sequence[str],
        failure: str,
        stdin: str,
        seconds: float,
        kubeconfig: HelmKubeconfig | None = None,
    ) -> subprocess.CompletedProcess[bytes]:
        # These would send Helm to another cluster or store than the task's, or make it print the values.
        ignored = ("HELM_KUBE", "HELM_DRIVER", "HELM_NAMESPACE", "HELM_DEBUG")
        environment = {**_GO_TUNING, **{key: value for key, value in os.environ.items() if not key.startswith(ignored)}}
        environment["KUBECONFIG"] = str(self._scratch() / "no-cluster")
        # An upgrade needs our post-renderer plugin. Only a download needs the user's own plugins.
        environment |= {"HELM_PLUGINS": str(self.plugins_folder)} if arguments[0] == "upgrade" else {}
        environment |= kubeconfig.environment if kubeconfig else {}

        def may_go_on() -> None:
            if kubeconfig:
                self._kube.before_write()
                kubeconfig.renew()
                self._check()

        # A login plugin's relative paths start where the user ran Ansible, as they would with kubectl.
        folder = shell_folder() if kubeconfig else None
        try:
            done = run_watched([str(self._program), *arguments], stdin, environment, seconds, may_go_on, folder)
        except subprocess.TimeoutExpired:
            raise Failure(f"{failure}: Helm did not finish in {seconds:g} s", "run again.") from None
        if done.returncode:
            raise HelmError(failure, done.stderr.decode(errors="replace").strip())
        return done


@contextlib.contextmanager
def _registry_login(chart: Chart, folder: Path) -> Iterator[list[str]]:
    """Yield the flags with which Helm logs in to an OCI registry."""
    login = base64.b64encode(f"{chart.username}:{chart.password}".encode()).decode()
    config = {"auths": {urlsplit(chart.repo_url).netloc: {"auth": login}}}
    with secret_file(folder / "registry.json", json.dumps(config)):
        yield [f"--registry-config={folder}/registry.json"] if chart.username else []
