"""The signatures that a Component must have. A key that cannot be had is a failure, not a skip."""

import base64

from discovery_controller.api import Component, Verification
from discovery_controller.ocm.config import OcmConfig
from discovery_controller.ocm.config.signing import PublicKey
from discovery_controller.ocm.errors import VerificationError
from discovery_controller.runtime import (
    Client,
    ControllerError,
    Key,
    ReconcileError,
    Secret,
    TerminalError,
)

FETCH_FAILED = "GetComponentVersionFailed"


async def public_keys(client: Client, component: Component, config: OcmConfig) -> list[PublicKey]:
    """Those that `spec.verify` names, and those that the configuration demands besides."""
    own = {entry.signature for entry in component.spec.verify or ()}
    try:
        keys = [config.signing.key_for(n) for n in config.signing.verifiers if n not in own]
    except VerificationError as error:
        raise ReconcileError(FETCH_FAILED, str(error)) from None
    for entry in component.spec.verify or ():
        secret_name = entry.secret_ref.name if entry.secret_ref else ""
        if bool(secret_name) == bool(entry.value):
            raise TerminalError(
                FETCH_FAILED, f"{_subject(entry)} needs exactly one of value and secretRef"
            )
        if entry.value:
            pem = _decoded(entry, entry.value)
        else:
            pem = await _from_secret(client, entry, component.key.sibling(secret_name))
        keys.append(PublicKey(entry.signature, pem))
    return keys


def _subject(entry: Verification) -> str:
    return f"the verify entry of signature {entry.signature!r}"


def _decoded(entry: Verification, value: str) -> bytes:
    try:
        # `base64` wraps its output in lines.
        return base64.b64decode("".join(value.split()), validate=True)
    except ValueError:
        raise TerminalError(
            FETCH_FAILED, f"{_subject(entry)}: value must be a PEM file encoded in base64"
        ) from None


async def _from_secret(client: Client, entry: Verification, key: Key) -> bytes:
    def failure(why: str) -> ReconcileError:
        return ReconcileError(FETCH_FAILED, f"{_subject(entry)}: Secret {key} {why}")

    try:
        secret = await client.find(Secret, key)
    except ControllerError as error:
        raise failure(f"cannot be read: {error}") from error
    if secret is None:
        raise failure("is not found")
    if pem := secret.value(entry.signature):
        return pem
    raise failure(f"has nothing under the key {entry.signature!r}")
