"""Internal: from connection options and K8S_AUTH_* variables to one client configuration."""

from __future__ import annotations

import contextlib
import os
import threading
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ansible.module_utils.parsing.convert_bool import boolean

from .._data import Object
from .._errors import Failure
from .._run import Run
from .client import Kube

with contextlib.suppress(ImportError):
    import urllib3
    import yaml
    from kubernetes import config
    from kubernetes.client import Configuration

CONNECTION_OPTIONS: Object = {
    "kubeconfig": {"type": "raw"},
    "context": {"type": "str"},
    "host": {"type": "str"},
    "api_key": {"type": "str", "no_log": True},
    "username": {"type": "str"},
    "password": {"type": "str", "no_log": True},
    "validate_certs": {"type": "bool", "aliases": ["verify_ssl"]},
    "ca_cert": {"type": "path", "aliases": ["ssl_ca_cert"]},
    "client_cert": {"type": "path", "aliases": ["cert_file"]},
    "client_key": {"type": "path", "aliases": ["key_file"], "no_log": False},
    "proxy": {"type": "str"},
    "no_proxy": {"type": "str"},
    "proxy_headers": {
        "type": "dict",
        "options": {
            "proxy_basic_auth": {"type": "str", "no_log": True},
            "basic_auth": {"type": "str", "no_log": True},
            "user_agent": {"type": "str"},
        },
    },
    "persist_config": {"type": "bool"},
    "impersonate_user": {"type": "str"},
    "impersonate_groups": {"type": "list", "elements": "str"},
}

_PROXY_OPTIONS = ("proxy", "no_proxy", "proxy_headers")
_LOADING = threading.Lock()
_FILES = {"ca_cert": "ssl_ca_cert", "client_cert": "cert_file", "client_key": "key_file"}


@contextlib.contextmanager
def connect(params: Mapping[str, Any], run: Run) -> Iterator[Kube]:
    options = resolve_options(params, os.environ)
    run.conceal(options.get("api_key"), options.get("password"))
    if options.get("impersonate_groups") and "impersonate_user" not in options:
        raise Failure("impersonate_groups has no effect without a user; set impersonate_user too.")
    # The library writes inline certificates to files and removes them at exit, which a forked worker never reaches.
    with TemporaryDirectory(prefix="gpufleet-") as scratch:
        configuration = _configuration(options, scratch)
        if not configuration.verify_ssl:
            run.warn(f"The certificate of {configuration.host} is not verified; set ca_cert and validate_certs.")
            # Said once above, instead of on stderr for each request.
            warnings.simplefilter("ignore", urllib3.exceptions.InsecureRequestWarning)
        user, groups = options.get("impersonate_user"), options.get("impersonate_groups", ())
        with contextlib.closing(Kube(configuration, run, user, groups, options.get("proxy_headers"))) as kube:
            yield kube


def resolve_options(params: Mapping[str, Any], environment: Mapping[str, str]) -> Object:
    """The options in force. A task that names its cluster takes no address or credential meant for another."""
    given = {name: params[name] for name in CONNECTION_OPTIONS if params.get(name) not in (None, "")}
    inherited = _from_environment(environment)
    if "kubeconfig" in given:
        usable = [*_PROXY_OPTIONS]
    elif "context" in given and "host" in inherited:
        usable = [*_PROXY_OPTIONS, "kubeconfig"]
    elif "host" in given and _url(given["host"]) != _url(inherited.get("host", given["host"])):
        usable = [*_PROXY_OPTIONS]
    else:
        usable = [*inherited]
    return {**{name: inherited[name] for name in usable if name in inherited}, **given}


def _from_environment(environment: Mapping[str, str]) -> Object:
    found: Object = {}
    for name, option in CONNECTION_OPTIONS.items():
        variables = [f"K8S_AUTH_{key.upper()}" for key in (name, *option.get("aliases", ()))]
        variable = next(filter(environment.get, variables), None)
        if "options" in option:
            headers = {key: environment.get(f"{variables[0]}_{key.upper()}") for key in option["options"]}
            if any(headers.values()):
                found[name] = headers
        elif variable and option["type"] == "bool":
            try:
                found[name] = boolean(environment[variable])
            except TypeError:
                raise Failure(f"{variable} is {environment[variable]!r}; set it to true or false.") from None
        elif variable:
            found[name] = environment[variable].split(",") if option["type"] == "list" else environment[variable]
    return found


def _url(host: str) -> str:
    return (host if "://" in host else f"https://{host}").rstrip("/")


def _configuration(options: Object, scratch: str) -> Any:
    configuration = Configuration()
    has_credentials = any(name in options for name in ("api_key", "username", "client_cert"))
    if "kubeconfig" in options or "context" in options or not ("host" in options and has_credentials):
        _take_from_kubeconfig(options, configuration, scratch)
    configuration.host = _url(options.get("host", configuration.host))
    if has_credentials:
        # Left in place, the kubeconfig's own login would win over the one that was asked for.
        configuration.cert_file = configuration.key_file = configuration.refresh_api_key_hook = None
        header = _authorization(options)
        configuration.api_key = dict.fromkeys(("authorization", "BearerToken"), header) if header else {}
    for name, attribute in _FILES.items():
        if name in options:
            if not Path(options[name]).is_file():
                raise Failure(f"{name} names {options[name]}, which is not a file; correct the path.")
            setattr(configuration, attribute, options[name])
    configuration.verify_ssl = options.get("validate_certs", configuration.verify_ssl)
    for name in ("proxy", "no_proxy"):
        if name in options:
            setattr(configuration, name, options[name])
    if "proxy_headers" in options:
        configuration.proxy_headers = urllib3.make_headers(**options["proxy_headers"])
    return configuration


def _authorization(options: Object) -> str | None:
    if "api_key" in options:
        return f"Bearer {options['api_key'].strip()}"
    if "username" in options:
        return urllib3.make_headers(basic_auth=f"{options['username']}:{options.get('password', '')}")["authorization"]
    return None


def _take_from_kubeconfig(options: Object, configuration: Any, scratch: str) -> None:
    """Loaded apart, since the library restores all of the file's settings whenever it looks at the token."""
    loaded = Configuration()
    with _LOADING:
        # The library would reuse the files of an earlier connection with the same certificates, which end with it.
        getattr(config.kube_config, "_temp_files", {}).clear()
        _load_kubeconfig(options, loaded, scratch)
    for attribute in ("host", "verify_ssl", "tls_server_name", "api_key", "proxy", *_FILES.values()):
        setattr(configuration, attribute, getattr(loaded, attribute))
    if loaded.refresh_api_key_hook:
        configuration.refresh_api_key_hook = lambda _: loaded.refresh_api_key_hook(loaded)


def _load_kubeconfig(options: Object, configuration: Any, scratch: str) -> None:
    source = options.get("kubeconfig") or os.environ.get("KUBECONFIG")
    common = {"context": options.get("context"), "client_configuration": configuration, "temp_file_path": scratch}
    name = "the kubeconfig"
    try:
        if isinstance(source, str) and "\n" in source:
            source = yaml.safe_load(source)
        if isinstance(source, Mapping):
            config.load_kube_config_from_dict(dict(source), persist_config=False, **common)
        elif not source and "context" not in options and "KUBERNETES_SERVICE_HOST" in os.environ:
            config.load_incluster_config(client_configuration=configuration)
        else:
            paths = _existing_paths(str(source or "~/.kube/config"))
            name = f"the kubeconfig {paths}"
            config.load_kube_config(paths, persist_config=options.get("persist_config", False), **common)
    except yaml.YAMLError:
        # The parser's message quotes the file, keys and all.
        raise Failure(f"{name} is not valid YAML; correct it or choose another.") from None
    except (config.ConfigException, OSError, ValueError, TypeError, AttributeError) as error:
        raise Failure(f"cannot use {name}: {error}. Correct it, or choose another kubeconfig or context.") from None


def _existing_paths(paths: str) -> str:
    # Tasks run in the playbook's folder, but a relative KUBECONFIG was typed in the shell's.
    folders = (Path.cwd(), Path(os.environ.get("PWD", ".")))
    candidates = [[folder / Path(path).expanduser() for folder in folders] for path in paths.split(os.pathsep)]
    found = [str(path) for path in (next(filter(Path.is_file, each), None) for each in candidates) if path]
    if not found:
        raise Failure(f"there is no kubeconfig at {paths}; set kubeconfig or KUBECONFIG, or host and api_key.")
    return os.pathsep.join(found)
