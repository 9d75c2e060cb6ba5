"""A throwaway certificate authority for local servers and their clients."""

import ipaddress
import itertools
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from cryptography import x509

from discovery_controller.runtime.server.certificates import new_identity

_LIFETIME = timedelta(days=365)


class KeyPair(NamedTuple):
    certificate: Path
    key: Path


def write_private(path: Path, content: bytes) -> Path:
    """Writes a file that only its owner can read."""
    path.touch(mode=0o600)
    path.write_bytes(content)
    return path


class Authority:
    """Keeps its certificate, and all that it issues, in `directory`."""

    def __init__(self, directory: Path, name: str) -> None:
        self._stems = (str(directory / f"{name}-{number}") for number in itertools.count(1))
        self._identity = new_identity(name, datetime.now(UTC), _LIFETIME)
        self.certificate = directory / f"{name}.crt"
        self.certificate.write_bytes(self._identity.certificate_pem)

    def server(self) -> KeyPair:
        """A serving certificate for 127.0.0.1 and localhost."""
        hosts = [x509.IPAddress(ipaddress.ip_address("127.0.0.1")), x509.DNSName("localhost")]
        return self._issue("localhost", hosts, ())

    def client(self, name: str, groups: Sequence[str] = ()) -> KeyPair:
        return self._issue(name, (), groups)

    def _issue(
        self, name: str, hosts: Sequence[x509.GeneralName], groups: Sequence[str]
    ) -> KeyPair:
        issued = new_identity(
            name, datetime.now(UTC), _LIFETIME, issuer=self._identity, hosts=hosts, groups=groups
        )
        stem = next(self._stems)
        return KeyPair(
            write_private(Path(f"{stem}.crt"), issued.certificate_pem),
            write_private(Path(f"{stem}.key"), issued.key_pem),
        )
