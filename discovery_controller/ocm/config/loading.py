"""Reads config sources in order and hands each entry to the parser of its type."""

import base64
import hashlib
import os
import ssl
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import orjson

from discovery_controller.formats.errors import FormatError
from discovery_controller.formats.pem import read_pem
from discovery_controller.ocm.config.credentials import CHART_TYPES, authorities_of, parse_consumers
from discovery_controller.ocm.config.docker import DockerConfig, parse_docker_config
from discovery_controller.ocm.config.http import parse_http
from discovery_controller.ocm.config.model import OcmConfig
from discovery_controller.ocm.config.node import MAX_CONFIG_BYTES, ConfigNode, read_nodes
from discovery_controller.ocm.config.resolvers import parse_resolvers
from discovery_controller.ocm.config.signing import parse_signing
from discovery_controller.ocm.errors import ConfigError

MAX_DOCKER_CONFIGS = 100

_WRAPPER = "generic.config.ocm.software"
_CREDENTIALS = "credentials.config.ocm.software"
_RESOLVERS = "resolvers.config.ocm.software"
_FALLBACK_RESOLVERS = "ocm.config.ocm.software"
_HTTP = "http.config.ocm.software"
_SIGNING = "signing.config.ocm.software"
_ROOTS = "rootcerts.config.ocm.software"
_TYPES = (_WRAPPER, _CREDENTIALS, _RESOLVERS, _FALLBACK_RESOLVERS, _HTTP, _SIGNING, _ROOTS)
# These credential repositories hold nothing for a registry.
_NO_REGISTRY = ("NPMConfig", "MavenConfig")


@dataclass(frozen=True, slots=True)
class ConfigSource:
    """The content of an `.ocmconfig` or, with `kind="docker"`, of a `.dockerconfigjson`.

    `name` begins each error message, as in "Secret team-a/registry".
    """

    name: str
    data: bytes = field(repr=False)
    kind: Literal["ocm", "docker"] = "ocm"


def parse_config(sources: Sequence[ConfigSource], *, allow_local_paths: bool) -> OcmConfig:
    """Combine the sources in order, or raise `ConfigError`.

    This blocks: it parses up to 1 MiB a source and, if `allow_local_paths`, reads the files that
    the sources name. Without that, a source that names a local file is refused.
    """
    loader = _Loader(allow_local_paths)
    for source in sources:
        loader.add(source)
    return loader.finish()


def load_user_config(path: str | os.PathLike[str] | None = None) -> OcmConfig:
    """Load `path`, or else the user's own OCM config, on top of the user's `docker login`."""
    loader = _Loader(allow_local_paths=True)
    loader.add_docker_login()
    for file in _user_config_files() if path is None else [Path(path)]:
        loader.add(ConfigSource(str(file), _read_file(file, str(file))), local=True)
    return loader.finish()


class _Loader:
    def __init__(self, allow_local_paths: bool) -> None:
        self._allow_local_paths = allow_local_paths
        self._entries: defaultdict[str, list[ConfigNode]] = defaultdict(list)
        self._docker_configs: list[DockerConfig] = []
        self._digest = b""

    def add(self, source: ConfigSource, *, local: bool = False) -> None:
        self._digest = hashlib.sha256(self._digest + source.kind.encode() + source.data).digest()
        documents = read_nodes(source.data, source.name)
        if not documents and not local:
            raise ConfigError(f"{source.name} is empty")
        for document in documents:
            if not isinstance(document.value, dict):
                hint = "; is it base64-encoded twice?" if isinstance(document.value, str) else ""
                raise document.error(f"must be a mapping{hint}")
            if source.kind == "docker" or _is_docker_config(document):
                self._docker_configs.append(parse_docker_config(document, use_helpers=local))
                continue
            for entry in _flatten(document):
                entry_type = entry.type_name(*_TYPES)
                self._entries[entry_type].append(entry)
                if entry_type == _CREDENTIALS:
                    for repository in entry["repositories"].elements():
                        self._add_credential_repository(repository["repository"])

    def add_docker_login(self) -> None:
        file = _docker_login_file()
        if os.path.isfile(file):  # noqa: PTH113 - Path.is_file raises on an unreadable directory.
            self.add(ConfigSource(str(file), _read_file(file, str(file)), "docker"), local=True)

    def finish(self) -> OcmConfig:
        consumers = self._listed(_CREDENTIALS, "consumers")
        roots = "\n".join(map(self._root_certificates, self._listed(_ROOTS, "rootCertificates")))
        authorities = [(h, p, _certificates(n, n.text())) for h, p, n in authorities_of(consumers)]
        return OcmConfig(
            parse_consumers(consumers),
            tuple(self._docker_configs),
            parse_resolvers(
                self._listed(_RESOLVERS, "resolvers"),
                self._listed(_FALLBACK_RESOLVERS, "resolvers"),
                allow_local_paths=self._allow_local_paths,
            ),
            parse_http(self._entries[_HTTP], roots.strip(), authorities),
            parse_signing(self._entries[_SIGNING], consumers, self._named_file),
            parse_consumers(consumers, CHART_TYPES),
            self._digest,
        )

    def _root_certificates(self, node: ConfigNode) -> str:
        if node["stringdata"].text():
            return _certificates(node, node["stringdata"].text())
        if node["data"].text():
            try:
                data = base64.b64decode(node["data"].text())
            except ValueError:
                raise node["data"].error("must be a PEM file encoded in base64") from None
        elif self._allow_local_paths:
            data = self._named_file(node["path"])
        else:
            return ""  # A config shared with laptops may name a file that is not needed here.
        return _certificates(node, data)

    def _named_file(self, node: ConfigNode) -> bytes:
        if not self._allow_local_paths:
            raise node.error(
                "names a file on the controller's disk, which needs --allow-local-paths"
            )
        return _read_file(_expand_home(node.text()), f"{node.source}: the file of {node.place}")

    def _listed(self, entry_type: str, name: str) -> list[ConfigNode]:
        return [node for entry in self._entries[entry_type] for node in entry[name].elements()]

    def _add_credential_repository(self, node: ConfigNode) -> None:
        if node.type_name() in _NO_REGISTRY:
            return
        if node.type_name() != "DockerConfig":
            raise node["type"].error("is unknown: use DockerConfig/v1")
        if len(self._docker_configs) >= MAX_DOCKER_CONFIGS:
            raise node.error(f"is past the limit of {MAX_DOCKER_CONFIGS} Docker configs")
        inline, file = node["dockerConfig"], node["dockerConfigFile"]
        if (file.text() or not inline.value) and not self._allow_local_paths:
            raise node.error(
                "reads a Docker config from the controller's disk, which needs "
                "--allow-local-paths; give it inline as dockerConfig, or use a pull Secret"
            )
        if file.text():
            self._add_docker_file(file)
        elif not inline.value:
            self.add_docker_login()
        if isinstance(inline.value, dict):
            self._docker_configs.append(parse_docker_config(inline, use_helpers=False))
        elif inline.text():
            # Only JSON is taken: as YAML, each of these texts could expand aliases to the limit.
            try:
                orjson.loads(inline.text())
            except orjson.JSONDecodeError:
                raise inline.error("must be the JSON of a Docker config") from None
            name = f"{inline.source}: {inline.place}"
            self.add(ConfigSource(name, inline.text().encode(), "docker"))

    def _add_docker_file(self, node: ConfigNode) -> None:
        file = _expand_home(node.text())
        if os.path.isfile(file):  # noqa: PTH113
            name = f"{node.source}: the file of {node.place}"
            self.add(ConfigSource(name, _read_file(file, name), "docker"), local=True)
        # Many configs name Docker's usual file whether or not anyone has logged in.
        elif file != _expand_home("~/.docker/config.json"):
            raise node.error("names no regular file")


def _certificates(node: ConfigNode, data: str | bytes) -> str:
    try:
        blocks = read_pem(data.encode() if isinstance(data, str) else data)
    except FormatError:
        blocks = []
    found = [ssl.DER_cert_to_PEM_cert(b.content) for b in blocks if b.kind == "CERTIFICATE"]
    if not found:
        raise node.error("holds no PEM certificate")
    return "".join(found)


def _is_docker_config(document: ConfigNode) -> bool:
    keys = document.mapping().keys()
    return "type" not in keys and not keys.isdisjoint(("auths", "credsStore", "credHelpers"))


def _is_wrapper(node: ConfigNode) -> bool:
    if node["type"].value is None and node["configurations"].value is not None:
        return True
    return node.type_name() == _WRAPPER


def _flatten(node: ConfigNode) -> Iterator[ConfigNode]:
    """Yield a wrapper's own entries and then those of the wrappers in it."""
    if not _is_wrapper(node):
        yield node
        return
    for entry in sorted(node["configurations"].elements(), key=_is_wrapper):
        yield from _flatten(entry)


def _expand_home(path: str) -> Path:
    # Unlike Path.expanduser, this does not raise when the user has no home directory.
    return Path(os.path.expanduser(path) if path.startswith("~/") else path)  # noqa: PTH111


def _docker_login_file() -> Path:
    return _expand_home(os.environ.get("DOCKER_CONFIG") or "~/.docker") / "config.json"


def _user_config_files() -> list[Path]:
    """The working directory is left out: a cloned repository must not redirect a query."""
    if named := os.environ.get("OCM_CONFIG"):
        return [_expand_home(named)]
    xdg = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
    usual = (f"{xdg}/ocm/config", f"{xdg}/.ocmconfig", "~/.ocm/config", "~/.ocmconfig")
    return list(filter(os.path.isfile, map(_expand_home, usual)))


def _read_file(path: Path, name: str) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_CONFIG_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{name} cannot be read: {error.strerror}") from None
