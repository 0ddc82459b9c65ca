"""Internal: find, merge and check kubeconfigs by kubectl's rules.

The kubernetes library has other rules: it takes the last file's context, and drops what it does not know.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._core.data import Object, dig, load_document
from .._core.errors import Failure
from .._core.files import expand_home

with contextlib.suppress(ImportError):
    import yaml

_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_DEFAULT_PATH = "~/.kube/config"
_FIX = "Correct it, or choose another kubeconfig or context."

_CLUSTER = {
    **dict.fromkeys(("server", "tls-server-name", "proxy-url"), str),
    **dict.fromkeys(("certificate-authority", "certificate-authority-data"), str),
    **dict.fromkeys(("insecure-skip-tls-verify", "disable-compression"), bool),
    "extensions": [{"name": str, "extension": object}],
}
_USER = {
    **dict.fromkeys(("client-certificate", "client-certificate-data", "client-key", "client-key-data"), str),
    **dict.fromkeys(("token", "tokenFile", "username", "password", "as", "as-uid"), str),
    "as-groups": [str],
    "as-user-extra": {str: [str]},
    "auth-provider": {"name": str, "config": {str: str}},
    "exec": {
        **dict.fromkeys(("apiVersion", "command", "installHint", "interactiveMode"), str),
        "args": [str],
        "env": [{"name": str, "value": str}],
        "provideClusterInfo": bool,
    },
}
_ENTRIES = {"cluster": _CLUSTER, "user": _USER, "context": {"cluster": str, "user": str}}
_CONFIG = {
    **dict.fromkeys(("apiVersion", "kind", "current-context"), str),
    **{f"{kind}s": [{"name": str, kind: shape}] for kind, shape in _ENTRIES.items()},
}
_PATHS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_TYPE_NAMES = {str: "text", bool: "true or false", list: "a list", dict: "a mapping"}


@dataclass(frozen=True)
class Context:
    """A cluster and a user, each with its fields as in a kubeconfig. Paths are absolute, and no field is empty."""

    cluster: Object = field(repr=False)
    user: Object = field(repr=False)
    user_name: str = ""
    user_file: Path | None = None
    """The file that defines the user, where renewed tokens are saved."""


@dataclass(frozen=True)
class _Source:
    config: Object
    path: Path | None = None


def load_context(kubeconfig: Any, name: str | None) -> Context:
    """Return the named or the current context of a kubeconfig, given as paths or as content, or of the default one."""
    if isinstance(kubeconfig, Mapping) or "\n" in str(kubeconfig) or str(kubeconfig).startswith("{"):
        return _choose([_Source(_parse(kubeconfig, "the kubeconfig"))], name, "the kubeconfig")
    named = str(kubeconfig or os.environ.get("KUBECONFIG", ""))
    paths = _option_paths(named) if kubeconfig else _variable_paths(named or _DEFAULT_PATH)
    sources = [source for source in map(_read, paths) if source]
    # A missing kubeconfig file is a mistake, so it does not fall back on the pod's own cluster.
    if not (kubeconfig or name or _current(sources)) and (sources or not named) and (own := _pods_own_context()):
        return own
    if not sources:
        raise Failure(
            f"there is no kubeconfig at {named or _DEFAULT_PATH}", "set kubeconfig or KUBECONFIG, or host and api_key."
        )
    return _choose(sources, name, f"the kubeconfig {os.pathsep.join(str(source.path) for source in sources)}")


def shell_folder() -> Path:
    """Return the folder in which the user typed the command. Tasks run in the playbook's."""
    folder = Path(os.environ.get("PWD", "."))
    return folder if folder.is_dir() else Path.cwd()


def _read(path: Path) -> _Source | None:
    """Read and check one kubeconfig. Returns None if there is no such file."""
    try:
        return _Source(_parse(path.read_bytes(), f"the kubeconfig {path}"), path)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise Failure(f"cannot read the kubeconfig {path}: {error.strerror}.", _FIX) from None


def _variable_paths(paths: str) -> list[Path]:
    # In a list, kubectl takes "~" for a folder's name and goes on to the next file.
    paths = paths if os.pathsep in paths else str(expand_home(paths))
    return [Path(path).absolute() for path in paths.split(os.pathsep) if path]


def _option_paths(paths: str) -> list[Path]:
    given = [expand_home(path) for path in paths.split(os.pathsep) if path]
    return [(path if path.exists() else shell_folder() / path).absolute() for path in given]


def _pods_own_context() -> Context | None:
    host, port = (os.environ.get(f"KUBERNETES_SERVICE_{name}") for name in ("HOST", "PORT"))
    if not (host and port and (_SERVICE_ACCOUNT / "token").is_file()):
        return None
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    cluster = {"server": server, "certificate-authority": str(_SERVICE_ACCOUNT / "ca.crt")}
    return Context(cluster, {"tokenFile": str(_SERVICE_ACCOUNT / "token")})


def _parse(content: Any, title: str) -> Object:
    try:
        config: Object = _shaped(content if isinstance(content, Mapping) else load_document(content), _CONFIG, "")
    except yaml.YAMLError:
        # The parser's message quotes the file, keys and all.
        raise Failure(f"{title} is not valid YAML", "correct it or choose another.") from None
    except ValueError as error:
        raise Failure(f"cannot use {title}: {error}.", _FIX) from None
    if (config.get("apiVersion", "v1"), config.get("kind", "Config")) != ("v1", "Config"):
        raise Failure(f"cannot use {title}: it is not a Config of apiVersion v1.", _FIX)
    for kind in _ENTRIES:
        names = [entry.get("name", "") for entry in config.get(f"{kind}s", [])]
        if twice := [name for name in names if names.count(name) > 1]:
            raise Failure(f"cannot use {title}: it defines {kind} {twice[0]} twice.", _FIX)
    return config


def _shaped(value: Any, shape: Any, where: str) -> Any:
    """Return the fields that the shape names and that are not empty. A wrong type raises ValueError."""
    expected: Any = shape if isinstance(shape, type) else type(shape)
    if value is None and expected is not object:
        return expected()
    if not isinstance(value, expected):
        raise ValueError(f"{where.lstrip('.') or 'its content'} must be {_TYPE_NAMES[expected]}")
    if isinstance(shape, list):
        return [_shaped(item, shape[0], f"{where}[{number}]") for number, item in enumerate(value)]
    if isinstance(shape, dict):
        shapes = {key: shape.get(key, shape.get(str)) for key in value if value[key] not in (None, "", [])}
        return {str(key): _shaped(value[key], inner, f"{where}.{key}") for key, inner in shapes.items() if inner}
    return value


def _current(sources: list[_Source]) -> str | None:
    return next(filter(None, (source.config.get("current-context") for source in sources)), None)


def _choose(sources: list[_Source], name: str | None, title: str) -> Context:
    def first(kind: str, wanted: str) -> tuple[Object, Path | None]:
        """Return the named entry and its file. The first file that defines the name gives the whole entry."""
        for source in sources:
            for entry in source.config.get(f"{kind}s", []):
                if entry.get("name", "") == wanted:
                    return _with_absolute_paths(entry.get(kind, {}), source.path), source.path
        raise Failure(f"cannot use {title}: it has no {kind} {wanted!r}.", _FIX)

    name = name or _current(sources)
    if not name:
        raise Failure(f"{title} has no current-context", "choose one with kubectl config use-context, or set context.")
    context, __ = first("context", name)
    cluster, __ = first("cluster", context.get("cluster", ""))
    user, user_file = first("user", context["user"]) if "user" in context else ({}, None)
    if fault := _contradiction(cluster, user):
        raise Failure(f"cannot use context {name} of {title}: {fault}.", _FIX)
    return Context(cluster, user, context.get("user", ""), user_file)


def _with_absolute_paths(entry: Object, file: Path | None) -> Object:
    folder = file.parent if file else Path.cwd()
    entry = {**entry, **{key: os.path.normpath(folder / entry[key]) for key in _PATHS if key in entry}}
    if os.sep in dig(entry, "exec.command", ""):
        entry["exec"] = {**entry["exec"], "command": os.path.normpath(folder / entry["exec"]["command"])}
    return entry


def _contradiction(cluster: Object, user: Object) -> str | None:
    """Name the first thing that kubectl would refuse."""
    fields = {*cluster, *user} - (set() if cluster.get("insecure-skip-tls-verify") else {"insecure-skip-tls-verify"})
    exclusive = [
        *((key, f"{key}-data") for key in ("certificate-authority", "client-certificate", "client-key")),
        *(("insecure-skip-tls-verify", key) for key in ("certificate-authority", "certificate-authority-data")),
        *((token, key) for token in ("token", "tokenFile") for key in ("username", "password")),
        ("exec", "auth-provider"),
    ]
    faults = [f"it has both {one} and {other}" for one, other in exclusive if {one, other} <= fields]
    if "as" not in user:
        faults += [f"it has {key} without as" for key in ("as-uid", "as-groups", "as-user-extra") if user.get(key)]
    if fields & {"client-certificate", "client-certificate-data"} and not fields & {"client-key", "client-key-data"}:
        faults.append("its client certificate has no client-key")
    return next(iter(faults), None) if "server" in cluster else "its cluster has no server"
