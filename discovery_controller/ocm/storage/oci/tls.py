"""What registries are checked against: the system's CAs, the operator's and a tenant's."""

import re
import ssl
from pathlib import Path

from discovery_controller.concurrency.lru import LruCache
from discovery_controller.concurrency.singleflight import SingleFlight
from discovery_controller.concurrency.threads import ThreadRunner
from discovery_controller.formats.text import decode_text
from discovery_controller.ocm.errors import ConfigError
from discovery_controller.ocm.storage.store import ReadError

# Each holds the system's certificates, which take about a megabyte.
_CONTEXTS = 32
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")


class TrustStore:
    def __init__(self, ca_file: Path | None) -> None:
        self._ca_file = ca_file
        self._contexts: LruCache[ssl.SSLContext] = LruCache(max_entries=_CONTEXTS)
        self._loading = SingleFlight()
        self._thread = ThreadRunner("trust-store", 1)

    async def context(self, authorities: str = "") -> ssl.SSLContext:
        """A context that also trusts a tenant's `authorities`. Connections are pooled by context.

        The first call for each reads the certificates, which takes some tens of milliseconds.
        """
        if (context := self._contexts.get(authorities)) is None:
            context = await self._loading.share(
                authorities, lambda: self._thread.run("", self._load, authorities)
            )
            self._contexts.put(authorities, context)
        return context

    def _load(self, authorities: str) -> ssl.SSLContext:
        context = ssl.create_default_context()
        # As in Go, and in every Python version alike: an intermediate may be the anchor,
        # and a company CA that lacks optional extensions is accepted.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        if self._ca_file is not None:
            _add_certificates(context, Path(self._ca_file))
        if authorities:
            try:
                context.load_verify_locations(cadata=authorities)
            except ssl.SSLError:
                raise ReadError("a certificate of the configuration is malformed") from None
        return context


def _add_certificates(context: ssl.SSLContext, path: Path) -> None:
    try:
        certificates = _CERTIFICATE.findall(decode_text(path.read_bytes()))
        context.load_verify_locations(cadata="\n".join(certificates))
    except (ValueError, TypeError, ssl.SSLError):
        raise ConfigError(f"the CA file {path} does not hold valid PEM certificates") from None
    except OSError as error:
        raise ConfigError(f"cannot read the CA file {path}: {error.strerror}") from None
