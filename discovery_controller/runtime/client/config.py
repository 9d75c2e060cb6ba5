"""Where the API server is and who we are to it, from a kubeconfig or the Pod's service account."""

import base64
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.errors import ConfigurationError

_SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_EXEC_EXTENSION = "client.authentication.k8s.io/exec"
# With one of these, kubectl does not run the plugin.
_STATIC_CREDENTIALS = (
    "token",
    "tokenFile",
    "username",
    "client-certificate",
    "client-certificate-data",
)

# PEM text, or a file that holds it and may be rotated.
Material = bytes | Path | None


def bytes_of(material: Material) -> bytes | None:
    return material.read_bytes() if isinstance(material, Path) else material


@dataclass(frozen=True, slots=True, kw_only=True)
class ClusterConfig:
    """How to reach one API server. Usually made by `load`."""

    server: str
    namespace: str = "default"
    certificate_authority: Material = field(default=None, repr=False)
    insecure_skip_tls_verify: bool = False
    tls_server_name: str | None = None
    proxy_url: str | None = field(default=None, repr=False)
    token: str | None = field(default=None, repr=False)
    token_file: Path | None = None
    basic_auth: tuple[str, str] | None = field(default=None, repr=False)
    client_certificate: Material = field(default=None, repr=False)
    client_key: Material = field(default=None, repr=False)
    exec_plugin: Json | None = field(default=None, repr=False)
    auth_provider: Json | None = field(default=None, repr=False)
    impersonate_user: str | None = None
    impersonate_groups: tuple[str, ...] = ()

    @classmethod
    def load(
        cls,
        kubeconfig: str | os.PathLike[str] | None = None,
        *,
        context: str | None = None,
        environ: Mapping[str, str] = os.environ,
    ) -> "ClusterConfig":
        """The first of: `kubeconfig`, $KUBECONFIG, the Pod's service account, ~/.kube/config."""
        if kubeconfig is not None:
            return _from_files([Path(kubeconfig)], context)
        if listed := [Path(p) for p in environ.get("KUBECONFIG", "").split(os.pathsep) if p]:
            return _from_files([path for path in listed if path.exists()] or listed, context)
        if context is None and "KUBERNETES_SERVICE_HOST" in environ:
            return cls.in_cluster(environ=environ)
        # A container's user may have no home, which `Path.home` takes for a fault of the program.
        return _from_files([Path(os.path.expanduser("~/.kube/config"))], context)  # noqa: PTH111

    @classmethod
    def in_cluster(
        cls, *, environ: Mapping[str, str] = os.environ, directory: Path = _SERVICE_ACCOUNT
    ) -> "ClusterConfig":
        """The Pod's service account, mounted at `directory`."""
        try:
            host, port = environ["KUBERNETES_SERVICE_HOST"], environ["KUBERNETES_SERVICE_PORT"]
            namespace = (directory / "namespace").read_text().strip()
        except (KeyError, OSError) as error:
            raise ConfigurationError(
                f"no service account is mounted ({error}): mount one, or name a kubeconfig"
            ) from error
        return cls(
            server=f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
            namespace=namespace,
            certificate_authority=directory / "ca.crt",
            token_file=directory / "token",
        )


@dataclass(frozen=True, slots=True)
class _Section:
    """One named cluster, user or context. Its relative paths start at its own file."""

    values: Json
    file: Path

    def text(self, name: str) -> str | None:
        value = self.values.get(name)
        return None if value in (None, "") else str(value)

    def path(self, name: str) -> Path | None:
        value = self.text(name)
        return self.file.parent / value if value else None

    def items(self, name: str) -> list[Any]:
        value = self.values.get(name) or []
        if not isinstance(value, list):
            raise ConfigurationError(f"{self.file}: {name} must be a list")
        return value

    def url(self, name: str, default_scheme: str) -> str | None:
        """Read an http or https URL. Errors do not quote it, since it may hold a password."""
        if (url := self.text(name)) is None:
            return None
        url = url.strip() if "://" in url else f"{default_scheme}://{url.strip()}"
        try:
            parts = urlsplit(url)
            if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
                return url
        except ValueError:
            pass
        raise ConfigurationError(f"{self.file}: {name} is not an http or https URL")

    def material(self, name: str) -> Material:
        if encoded := self.text(f"{name}-data"):
            try:
                return base64.b64decode("".join(encoded.split()), validate=True)
            except ValueError as error:
                raise ConfigurationError(f"{self.file}: {name}-data is not base64") from error
        return self.path(name)


def _read(path: Path) -> Json:
    from discovery_controller.formats.errors import FormatError
    from discovery_controller.formats.yaml.documents import load_yaml

    try:
        document: Any = load_yaml(path.read_bytes()) or {}
    except OSError as error:
        raise ConfigurationError(f"cannot read the kubeconfig {path}: {error.strerror}") from error
    except FormatError as error:
        raise ConfigurationError(f"the kubeconfig {path} is not valid YAML: {error}") from None
    if not isinstance(document, dict):
        raise ConfigurationError(f"the kubeconfig {path} is not a mapping")
    return document


def _find(files: Mapping[Path, Json], sort: str, name: str | None) -> _Section:
    for path, document in files.items():
        entries = document.get(f"{sort}s")
        for entry in entries if isinstance(entries, list) else ():
            if isinstance(entry, dict) and str(entry.get("name")) == name:
                values = entry.get(sort)
                return _Section(values if isinstance(values, dict) else {}, path.absolute())
    where = ", ".join(map(str, files))
    raise ConfigurationError(f"the kubeconfig {where} has no {sort} named {name or ''!r}")


def _from_files(paths: Sequence[Path], context_name: str | None) -> ClusterConfig:
    files = {path: _read(path) for path in paths}
    current = (str(name) for file in files.values() if (name := file.get("current-context")))
    context_name = context_name or next(current, None)
    if context_name is None:
        raise ConfigurationError(f"the kubeconfig {paths[0]} has no current-context: name one")
    context = _find(files, "context", context_name)
    cluster = _find(files, "cluster", context.text("cluster"))
    user = _Section({}, context.file)
    with suppress(ConfigurationError):  # As for kubectl, a user that is not defined is none.
        user = _find(files, "user", context.text("user"))
    server = cluster.url("server", "https")
    if server is None:
        raise ConfigurationError(f"{cluster.file}: the cluster of {context_name!r} has no server")
    if urlsplit(server).username is not None:
        raise ConfigurationError(f"{cluster.file}: server may not hold a user or password")
    if not isinstance(user.values.get("auth-provider") or {}, dict):
        raise ConfigurationError(f"{user.file}: auth-provider must be a mapping")
    for unsupported in ("as-uid", "as-user-extra"):
        if user.values.get(unsupported):
            raise ConfigurationError(f"{user.file}: {unsupported} is not supported; remove it")
    if server.startswith("http:"):
        # No credential goes over plain HTTP. What listens there is a proxy that has its own.
        user = _Section({k: user.values.get(k) for k in ("as", "as-groups")}, user.file)
    username = user.text("username")
    return ClusterConfig(
        server=server,
        namespace=context.text("namespace") or "default",
        certificate_authority=cluster.material("certificate-authority"),
        insecure_skip_tls_verify=cluster.values.get("insecure-skip-tls-verify") is True,
        tls_server_name=cluster.text("tls-server-name"),
        proxy_url=cluster.url("proxy-url", "http"),
        token=user.text("token"),
        token_file=user.path("tokenFile"),
        basic_auth=(username, user.text("password") or "") if username else None,
        client_certificate=user.material("client-certificate"),
        client_key=user.material("client-key"),
        exec_plugin=_exec_plugin(user, cluster),
        auth_provider=user.values.get("auth-provider"),
        impersonate_user=user.text("as"),
        impersonate_groups=tuple(map(str, user.items("as-groups"))),
    )


def _exec_plugin(user: _Section, cluster: _Section) -> Json | None:
    plugin = user.values.get("exec")
    if not plugin:
        return None
    if not isinstance(plugin, dict) or not plugin.get("command"):
        raise ConfigurationError(f"{user.file}: exec needs a command")
    section = _Section(plugin, user.file)
    section.items("args")
    if not all(isinstance(e, dict) and {"name", "value"} <= e.keys() for e in section.items("env")):
        raise ConfigurationError(f"{user.file}: each env entry of exec needs a name and a value")
    if any(map(user.text, _STATIC_CREDENTIALS)):
        return None
    command = str(plugin["command"])
    found = {**plugin, "command": str(user.file.parent / command) if os.sep in command else command}
    for entry in cluster.items("extensions"):
        if isinstance(entry, dict) and entry.get("name") == _EXEC_EXTENSION:
            found["config"] = entry.get("extension")
    return found
