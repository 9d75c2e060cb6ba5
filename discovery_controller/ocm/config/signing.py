"""The signatures that a configuration demands, and the keys that check them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from discovery_controller.ocm.config.node import ConfigNode
from discovery_controller.ocm.errors import ConfigError, VerificationError

_RSA_VERIFIER = "RSASigningConfiguration"

ReadFile = Callable[[ConfigNode], bytes]


class PublicKey(NamedTuple):
    signature: str
    pem: bytes


@dataclass(frozen=True, slots=True)
class SigningConfig:
    verifiers: dict[str, str] = field(default_factory=dict)
    """The type of verifier for each signature that an entry names."""
    keys: dict[str, bytes | ConfigError] = field(default_factory=dict, repr=False)
    """A key that cannot be read is an error only for those who need it."""

    def demanded(self) -> list[PublicKey]:
        """Raises VerificationError for a demand that cannot be checked."""
        return [self.key_for(name) for name in self.verifiers]

    def key_for(self, signature: str) -> PublicKey:
        subject = f"the signature {signature[:100]!r}"
        if (verifier := self.verifiers.get(signature, _RSA_VERIFIER)) != _RSA_VERIFIER:
            raise VerificationError(
                f"{subject} is configured with the verifier {verifier[:100]}, which is not "
                f"supported, only {_RSA_VERIFIER}"
            )
        if (key := self.keys.get(signature)) is None:
            raise VerificationError(
                f"the configuration has no public key for {subject}: add a consumer of type RSA "
                "with that signature and a publicKeyPEM"
            )
        if isinstance(key, ConfigError):
            raise VerificationError(f"the key for {subject} cannot be used: {key}")
        return PublicKey(signature, key)


def parse_signing(
    entries: Iterable[ConfigNode], consumers: Iterable[ConfigNode], read_file: ReadFile
) -> SigningConfig:
    """An entry without a signature demands none, and gives the others their default verifier."""
    verifiers: dict[str, str] = {}
    for entry in entries:
        name, verifier = entry["signature"].text(), entry["verifier"]
        verifiers[name] = verifier.type_name() if verifier.value else verifiers.get(name, "")
    default = verifiers.pop("", "") or _RSA_VERIFIER
    keys: dict[str, bytes | ConfigError] = {}
    for consumer in consumers:
        for identity in (consumer["identity"], *consumer["identities"].elements()):
            if identity.value and identity.type_name() == "RSA":
                try:
                    if key := _public_key(consumer["credentials"], read_file):
                        keys[identity["signature"].text()] = key
                except ConfigError as error:
                    keys[identity["signature"].text()] = error
    return SigningConfig({name: kind or default for name, kind in verifiers.items()}, keys)


def _public_key(credentials: ConfigNode, read_file: ReadFile) -> bytes | None:
    for node in reversed(credentials.elements()):
        fields = node if node.type_name() == "RSACredentials" else node["properties"]
        for name in ("publicKeyPEM", "public_key_pem"):
            if text := fields[name].text():
                return text.encode()
        for name in ("publicKeyPEMFile", "public_key_pem_file"):
            if fields[name].text():
                return read_file(fields[name])
    return None
