"""RSA signatures over a descriptor's digest, bare or with a certificate chain."""

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.asymmetric.utils import Prehashed

from discovery_controller.formats.errors import FormatError
from discovery_controller.formats.json_types import Json
from discovery_controller.formats.pem import PemBlock, read_pem
from discovery_controller.formats.sizes import MIB, format_size
from discovery_controller.ocm.errors import VerificationError
from discovery_controller.ocm.signing.chain import load_certificates, verify_chain

_PSS = "RSASSA-PSS"
_PKCS1 = "RSASSA-PKCS1-V1_5"
_HEX_MEDIA_TYPES = {
    "application/vnd.ocm.signature.rsa.pss": _PSS,
    "application/vnd.ocm.signature.rsa": _PKCS1,
}
_PEM_MEDIA_TYPE = "application/x-pem-file"
_KEY_BLOCKS = ("PUBLIC KEY", "RSA PUBLIC KEY", "CERTIFICATE")
_MIN_KEY_BITS = 1024
_MAX_PEM_BYTES = MIB


def verify_rsa(signature: Json, digest: bytes, pem: bytes) -> None:
    """Check the `signature` member of a descriptor signature, or raise `VerificationError`."""
    algorithm, media_type = signature["algorithm"], signature["mediaType"]
    if algorithm not in (_PSS, _PKCS1):
        raise VerificationError(
            f"the algorithm {algorithm[:100]!r} is not supported, only {_PSS} and {_PKCS1}"
        )
    configured = _blocks(pem, "the configured key")
    if media_type == _PEM_MEDIA_TYPE:
        key, value = _chain_signature(signature, configured)
    elif media_type in _HEX_MEDIA_TYPES:
        algorithm = _HEX_MEDIA_TYPES[media_type]
        key, value = _configured_key(configured), _from_hex(signature["value"])
    else:
        raise VerificationError(f"the media type {media_type[:100]!r} is not supported")

    hash_algorithm = hashes.SHA256() if len(digest) == 32 else hashes.SHA512()
    # Go signs with the longest salt that fits, and other tools with one as long as the hash.
    pss = padding.PSS(padding.MGF1(hash_algorithm), padding.PSS.AUTO)
    scheme = pss if algorithm == _PSS else padding.PKCS1v15()
    try:
        key.verify(value, digest, scheme, Prehashed(hash_algorithm))
    except (InvalidSignature, ValueError):
        raise VerificationError("verification failed: it was not made with this key") from None


def _chain_signature(signature: Json, configured: list[PemBlock]) -> tuple[rsa.RSAPublicKey, bytes]:
    blocks = _blocks(signature["value"].encode(), "its value")
    if not blocks or blocks[0].kind != "SIGNATURE":
        raise VerificationError("its value does not begin with a SIGNATURE block")
    if blocks[0].headers.get("Signature Algorithm") != signature["algorithm"]:
        raise VerificationError("its algorithm differs from the one in its SIGNATURE block")
    leaf = verify_chain(
        load_certificates(blocks), load_certificates(configured), signature.get("issuer", "")
    )
    return _rsa_key(leaf.public_key(), "the signer's key"), blocks[0].content


def _configured_key(blocks: list[PemBlock]) -> rsa.RSAPublicKey:
    block = next((block for block in blocks if block.kind in _KEY_BLOCKS), None)
    if block is None:
        private = any("PRIVATE KEY" in block.kind for block in blocks)
        raise VerificationError(
            "the configured key has no PEM block PUBLIC KEY, RSA PUBLIC KEY or CERTIFICATE"
            + ("; it is a private key, and only the public one is needed" if private else "")
        )
    if block.kind == "CERTIFICATE":
        return _rsa_key(load_certificates([block])[0].public_key(), "the configured key")
    try:
        key = serialization.load_der_public_key(block.content)
    except (ValueError, UnsupportedAlgorithm):
        raise VerificationError("the configured key is malformed") from None
    return _rsa_key(key, "the configured key")


def _rsa_key(key: object, what: str) -> rsa.RSAPublicKey:
    if not isinstance(key, rsa.RSAPublicKey):
        raise VerificationError(f"{what} is not an RSA key")
    if key.key_size < _MIN_KEY_BITS:
        raise VerificationError(f"{what} is shorter than {_MIN_KEY_BITS} bits")
    return key


def _blocks(pem: bytes, what: str) -> list[PemBlock]:
    if len(pem) > _MAX_PEM_BYTES:
        raise VerificationError(f"{what} is larger than the limit of {format_size(_MAX_PEM_BYTES)}")
    try:
        return read_pem(pem)
    except FormatError as error:
        raise VerificationError(f"{what} is not valid PEM: {error}") from None


def _from_hex(value: str) -> bytes:
    try:
        return bytes.fromhex(value)
    except ValueError:
        raise VerificationError("its value is not hexadecimal") from None
