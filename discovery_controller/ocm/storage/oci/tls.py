"""The certificates that registries are checked against: the system's and the operator's."""

import re
import ssl
from pathlib import Path

from discovery_controller.concurrency.threads import ThreadRunner
from discovery_controller.formats.text import decode_text
from discovery_controller.ocm.errors import ConfigError

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")


class TrustStore:
    def __init__(self, ca_file: Path | None) -> None:
        self._ca_file = ca_file
        self._context: ssl.SSLContext | None = None
        self._thread = ThreadRunner("trust-store", 1)

    async def context(self) -> ssl.SSLContext:
        """The first call reads the certificates, which takes some tens of milliseconds."""
        return self._context or await self._thread.run("", self._load)

    def _load(self) -> ssl.SSLContext:
        if self._context is None:
            context = ssl.create_default_context()
            # As in Go, and in every Python version alike: an intermediate may be the anchor,
            # and a company CA that lacks optional extensions is accepted.
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
            if self._ca_file is not None:
                _add_certificates(context, Path(self._ca_file))
            self._context = context
        return self._context


def _add_certificates(context: ssl.SSLContext, path: Path) -> None:
    try:
        certificates = _CERTIFICATE.findall(decode_text(path.read_bytes()))
        context.load_verify_locations(cadata="\n".join(certificates))
    except (ValueError, TypeError, ssl.SSLError):
        raise ConfigError(f"the CA file {path} does not hold valid PEM certificates") from None
    except OSError as error:
        raise ConfigError(f"cannot read the CA file {path}: {error.strerror}") from None
