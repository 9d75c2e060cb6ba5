"""The certificates that registries are checked against: the system's and the operator's."""

import re
import ssl
import threading
from pathlib import Path

from discovery_controller.formats.errors import FormatError
from discovery_controller.formats.text import decode_text
from discovery_controller.ocm.errors import ConfigError

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")


class TrustStore:
    def __init__(self, ca_file: Path | None) -> None:
        self.context: ssl.SSLContext | None = None
        self._ca_file = ca_file
        self._loading = threading.Lock()

    def load(self) -> ssl.SSLContext:
        """Blocks the first time, for some tens of milliseconds."""
        with self._loading:
            if self.context is None:
                context = ssl.create_default_context()
                # As in Go, and in every Python version alike: an intermediate may be the anchor,
                # and a company CA that lacks optional extensions is accepted.
                context.verify_flags &= ~ssl.VERIFY_X509_STRICT
                context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
                if self._ca_file is not None:
                    _add_certificates(context, Path(self._ca_file))
                self.context = context
            return self.context


def _add_certificates(context: ssl.SSLContext, path: Path) -> None:
    try:
        certificates = _CERTIFICATE.findall(decode_text(path.read_bytes()))
        context.load_verify_locations(cadata="\n".join(certificates))
    except (FormatError, ValueError, TypeError, ssl.SSLError):
        raise ConfigError(f"the CA file {path} does not hold valid PEM certificates") from None
    except OSError as error:
        raise ConfigError(f"cannot read the CA file {path}: {error.strerror}") from None
