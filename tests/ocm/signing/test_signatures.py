import base64
import copy
import hashlib
import json
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.utils import Prehashed
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)
from cryptography.x509.oid import ExtendedKeyUsageOID as Usage

from discovery_controller.formats.yaml.documents import load_yaml
from discovery_controller.ocm.descriptor.model import Descriptor, parse_descriptor
from discovery_controller.ocm.errors import DescriptorError, VerificationError
from discovery_controller.ocm.signing.digest import descriptor_digest
from discovery_controller.ocm.signing.verify import verify_signature
from tests.formats.mutations import SAVED_AS, damaged_bytes, damaged_values
from tests.public_data import public_data

KEY = rsa.generate_private_key(65537, 2048)
PUBLIC = KEY.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
DIGEST = {"hashAlgorithm": "SHA-256", "normalisationAlgorithm": "x/v1", "value": "ab"}
RESOURCE = {"name": "r", "version": "1", "type": "t", "access": {"type": "x"}, "digest": DIGEST}


def fixture(name):
    return public_data(f"ocm/signatures/{name}").read_bytes()


def pem(kind, content, header=""):
    body = base64.encodebytes(content).decode()
    return f"-----BEGIN {kind}-----\n{header}{body}-----END {kind}-----\n"


def signed(*, chain=(), issuer="", legacy_bytes=None, **component):
    """Return a stored descriptor with the signature "s", made with KEY."""
    stored = {"component": {"name": "acme.org/a", "version": "1", "provider": "p"} | component}
    digest = descriptor_digest(Descriptor.from_document(stored)).to_json()
    if legacy_bytes:
        digest["normalisationAlgorithm"] = "jsonNormalisation/v3"
        digest["value"] = hashlib.sha256(legacy_bytes).hexdigest()
    scheme = padding.PSS(padding.MGF1(hashes.SHA256()), padding.PSS.DIGEST_LENGTH)
    value = KEY.sign(bytes.fromhex(digest["value"]), scheme, Prehashed(hashes.SHA256()))
    signature = {"mediaType": "application/vnd.ocm.signature.rsa.pss", "value": value.hex()}
    if chain:
        text = (
            pem("SIGNATURE", value, "Signature Algorithm: RSASSA-PSS\n\n") + bundle(*chain).decode()
        )
        signature = {"mediaType": "application/x-pem-file", "value": text, "issuer": issuer}
    signature["algorithm"] = "RSASSA-PSS"
    return stored | {"signatures": [{"name": "s", "digest": digest, "signature": signature}]}


def verdict(stored, key, name="s"):
    try:
        verify_signature(Descriptor.from_document(stored), name, key)
    except VerificationError as error:
        return str(error)
    return "valid"


class Certificate:
    def __init__(self, name, parent=None, *, ca=True, depth=None, days=1, key=None, extensions=()):
        self.key = key or ec.generate_private_key(ec.SECP256R1())
        self.name = x509.Name.from_rfc4514_string(f"CN={name},O=Acme\\, Inc.")
        parent = parent or self
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            parent.name,
            self.name,
            self.key.public_key(),
            x509.random_serial_number(),
            now - timedelta(days=9),
            now + timedelta(days=days),
        ).add_extension(x509.BasicConstraints(ca, depth), critical=True)
        for extension in extensions:
            builder = builder.add_extension(extension, critical=True)
        self.value = builder.sign(
            parent.key, None if isinstance(parent.key, Ed25519PrivateKey) else hashes.SHA256()
        )


def bundle(*certificates):
    return b"".join(certificate.value.public_bytes(Encoding.PEM) for certificate in certificates)


def signer(parent, **options):
    return Certificate("signer", parent, **{"ca": False, "key": KEY} | options)


ROOT = Certificate("root")
MIDDLE = Certificate("middle", ROOT)
LEAF = signer(MIDDLE, extensions=[x509.ExtendedKeyUsage([Usage.CODE_SIGNING])])


@pytest.mark.parametrize("key", ["signer.pub", "signer-cert.pem", "root-ca.pem"])
@pytest.mark.parametrize("name", ["pss", "pkcs1", "pss-sha512", "pss-pem", "pkcs1-pem"])
def test_signatures_made_by_go_verify_with_the_right_material_only(name, key):
    result = verdict(load_yaml(fixture("root-signed.yaml")), fixture(key), name)
    assert (result == "valid") == (name.endswith("-pem") == (key == "root-ca.pem")), result


@pytest.mark.parametrize("name", ["pss", "pkcs1", "pss-pem"])
def test_an_edited_descriptor_fails_also_with_its_digest_brought_up_to_date(name):
    stored = load_yaml(fixture("root-signed.yaml"))
    key = fixture("root-ca.pem" if name.endswith("-pem") else "signer.pub")
    stored["component"]["componentReferences"][0]["version"] = "6.6.6"
    assert "digest mismatch" in verdict(stored, key, name)
    for signature in stored["signatures"]:
        signature["digest"] = descriptor_digest(Descriptor.from_document(stored)).to_json()
    assert "not made with this key" in verdict(stored, key, name)


def test_an_old_normalisation_is_unsupported_rather_than_a_mismatch():
    descriptor = parse_descriptor(fixture("legacy-v1.yaml"))
    name = descriptor.document["signatures"][0]["name"]
    with pytest.raises(VerificationError, match="'jsonNormalisation/v1' is not supported"):
        verify_signature(descriptor, name, fixture("legacy-v1.pub"))


def test_a_move_to_another_registry_keeps_the_signature_valid():
    stored = signed(resources=[RESOURCE])
    stored["component"] |= {
        "resources": [RESOURCE | {"access": {"type": "moved"}}],
        "repositoryContexts": [{"type": "OCIRegistry", "baseUrl": "mirror.example"}],
        "labels": [{"name": "unsigned", "value": 1}],
    }
    assert verdict(stored, PUBLIC) == "valid"


def test_a_missing_signature_is_named_with_those_that_exist():
    stored = signed()
    assert (
        verdict(stored, PUBLIC, "x")
        == "signature 'x' of acme.org/a:1: not found; the descriptor has 's'"
    )
    assert "is not signed" in verdict(stored | {"signatures": []}, PUBLIC)


def test_only_the_first_signature_of_a_name_counts():
    stored = signed()
    stored["signatures"].insert(0, signed(version="2")["signatures"][0])
    assert "digest mismatch" in verdict(stored, PUBLIC)


@pytest.mark.parametrize(
    ("component", "expected"),
    [
        ({"componentReferences": [{"componentName": "b", "version": "1"}]}, "b:1 has no digest"),
        ({"resources": [RESOURCE | {"digest": None}]}, "resource 'r' has no digest"),
        ({"resources": [RESOURCE | {"digest": DIGEST | {"value": ""}}]}, "'r' has no digest"),
        ({"resources": [RESOURCE | {"access": {"type": "None"}}]}, "its digest is not signed"),
        ({"resources": [RESOURCE | {"access": {"type": "none"}, "digest": None}]}, "valid"),
    ],
)
def test_a_signature_must_reach_every_element(component, expected):
    assert expected in verdict(signed(**component), PUBLIC)


@pytest.mark.parametrize(
    ("field", "value", "expected"),
    [
        ("algorithm", "sigstore", "'sigstore' is not supported"),
        ("mediaType", "text/plain", "'text/plain' is not supported"),
        ("mediaType", "application/vnd.ocm.signature.rsa", "not made with this key"),
        ("value", "", "not made with this key"),
        ("value", "xyz", "not hexadecimal"),
    ],
)
def test_an_unusable_signature_fails(field, value, expected):
    stored = signed()
    stored["signatures"][0]["signature"][field] = value
    assert expected in verdict(stored, PUBLIC)


def test_a_v3_digest_of_the_first_cli_is_accepted_and_still_guards_the_content():
    label = {"name": "l", "value": {"a": None}, "signing": True, "version": "v1"}
    hashed = {
        "componentReferences": [
            {"componentName": "b", "digest": DIGEST, "name": "b", "version": "1"}
            | {"labels": [label | {"merge": {"algorithm": "default"}}]}
        ],
        "creationTime": "2024-01-02T02:04:06Z",
        "labels": [label],
        "name": "acme.org/a",
        "provider": {"name": "p", "labels": [label]},
        "resources": [{"digest": DIGEST, "name": "r", "type": "t", "version": "1"}],
        "sources": [],
        "version": "1",
    }
    stored = signed(
        legacy_bytes=json.dumps({"component": hashed}, sort_keys=True, separators=",:").encode(),
        provider=json.dumps(hashed["provider"]),
        creationTime="2024-01-02T03:04:05.678+01:00",
        labels=[label | {"merge": {"algorithm": "default"}}, {"name": "unsigned"}],
        resources=[RESOURCE],
        componentReferences=hashed["componentReferences"],
    )
    assert verdict(stored, PUBLIC) == "valid"
    edited = copy.deepcopy(stored)
    edited["component"]["Sources"] = [{"name": "added", "access": {}}]
    assert "digest mismatch" in verdict(edited, PUBLIC)


KEY_FORMS = {name: save(PUBLIC.decode()) for name, save in SAVED_AS.items()} | {
    "pkcs1": KEY.public_key().public_bytes(Encoding.PEM, PublicFormat.PKCS1),
    "certificate": bundle(LEAF),
    "indented-after-a-note": b"our key:\n  " + PUBLIC.replace(b"\n", b"\n  "),
}


@pytest.mark.parametrize("form", KEY_FORMS)
def test_a_key_is_accepted_in_every_form(form):
    assert verdict(signed(), KEY_FORMS[form]) == "valid"


def test_unusable_key_material_is_explained():
    private = KEY.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    assert "it is a private key" in verdict(signed(), private)
    assert "no PEM block" in verdict(signed(), b"")
    assert "no END line" in verdict(signed(), PUBLIC[:100])
    assert "not an RSA key" in verdict(signed(), bundle(ROOT))


def test_intermediates_come_from_the_signature_or_from_the_configuration():
    assert verdict(signed(chain=[LEAF, MIDDLE]), bundle(ROOT)) == "valid"
    assert verdict(signed(chain=[LEAF]), bundle(MIDDLE, ROOT)) == "valid"
    assert "not trusted" in verdict(signed(chain=[LEAF]), bundle(ROOT))


def test_a_self_signed_signer_verifies_only_against_itself():
    own = signer(None)
    assert verdict(signed(chain=[own]), bundle(own)) == "valid"
    assert "not trusted" in verdict(signed(chain=[own]), bundle(ROOT))


def below(issuer):
    return [signer(issuer), issuer]


SERVERS_ONLY = x509.ExtendedKeyUsage([Usage.SERVER_AUTH])
NO_CERTIFICATES = x509.KeyUsage(True, *[False] * 8)
UNKNOWN = x509.UnrecognizedExtension(x509.ObjectIdentifier("1.2.3.4"), b"\5\0")
SHALLOW = Certificate("shallow", ROOT, depth=0)
BAD_CHAINS = {
    "expired-signer": ([signer(ROOT, days=-1)], "only valid from"),
    "expired-issuer": (below(Certificate("old", ROOT, days=-1)), "not trusted"),
    "server-certificate": ([signer(ROOT, extensions=[SERVERS_ONLY])], "code signing"),
    "server-issuer": (below(Certificate("tls", ROOT, extensions=[SERVERS_ONLY])), "code signing"),
    "issuer-is-no-ca": (below(Certificate("leaf", ROOT, ca=False)), "not trusted"),
    "issuer-key-usage": (
        below(Certificate("k", ROOT, extensions=[NO_CERTIFICATES])),
        "may not sign",
    ),
    "path-too-long": ([*below(Certificate("deep", SHALLOW)), SHALLOW], "not trusted"),
    "unknown-extension": ([signer(ROOT, extensions=[UNKNOWN])], "not trusted"),
    "root-of-the-same-name": ([signer(Certificate("root"))], "not trusted"),
    "embedded-root": ([LEAF, MIDDLE, ROOT], "embeds a self-signed"),
    "signer-is-not-rsa": ([signer(ROOT, key=None)], "not an RSA key"),
    "endless": ([LEAF, *[MIDDLE] * 32], "limit of 32 certificates"),
}


@pytest.mark.parametrize("case", BAD_CHAINS)
def test_a_bad_chain_is_refused(case):
    chain, expected = BAD_CHAINS[case]
    assert expected in verdict(signed(chain=chain), bundle(ROOT))


def test_the_configured_root_must_come_last():
    assert "only the last" in verdict(signed(chain=[LEAF]), bundle(ROOT, MIDDLE))


def test_system_roots_apply_only_through_a_configured_certificate(tmp_path, monkeypatch):
    (tmp_path / "roots.pem").write_bytes(bundle(ROOT))
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "roots.pem"))
    assert verdict(signed(chain=[LEAF]), bundle(MIDDLE)) == "valid"
    assert "none of the configured" in verdict(signed(chain=[signer(ROOT)]), bundle(MIDDLE))
    assert "not trusted" in verdict(signed(chain=[LEAF, MIDDLE]), bundle(Certificate("other")))


@pytest.mark.parametrize(
    ("issuer", "expected"),
    [
        ("CN=middle,O=Acme\\, Inc.", "valid"),
        ("o = Acme\\, Inc., cn = middle", "valid"),
        ("CN=signer,O=Acme\\, Inc.", "valid"),
        ("CN=signer,O=Other", "was issued by"),
        ("CN=middle", "was issued by"),
        ("XX=middle", "not a distinguished name"),
    ],
)
def test_a_named_issuer_must_be_the_signers_issuer_or_subject(issuer, expected):
    assert expected in verdict(signed(chain=[LEAF, MIDDLE], issuer=issuer), bundle(ROOT))


def test_the_declared_algorithm_must_be_the_one_in_the_pem_block():
    stored = signed(chain=[LEAF, MIDDLE])
    stored["signatures"][0]["signature"]["algorithm"] = "RSASSA-PKCS1-V1_5"
    assert "algorithm differs" in verdict(stored, bundle(ROOT))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_damaged_certificate_never_verifies_or_crashes():
    stored = load_yaml(fixture("root-signed.yaml"))
    signature = stored["signatures"][3]["signature"]
    head, begin, rest = signature["value"].partition("-----BEGIN CERTIFICATE-----")
    der = x509.load_pem_x509_certificate((begin + rest).encode()).public_bytes(Encoding.DER)
    root = fixture("root-ca.pem")
    for position in range(0, len(der), 2):
        damaged = der[:position] + bytes([der[position] ^ 0x85]) + der[position + 1 :]
        signature["value"] = head + pem("CERTIFICATE", damaged)
        assert verdict(stored, root, "pss-pem").startswith("signature 'pss-pem'")


def test_damaged_keys_give_only_verification_errors():
    stored = signed()
    verdicts = {verdict(stored, key) for key in damaged_bytes(PUBLIC, 300)}
    assert any("malformed" in text for text in verdicts)
    assert any("not made with this key" in text for text in verdicts)


def test_a_damaged_signature_never_verifies_or_crashes():
    stored = signed()
    for signature in damaged_values(stored["signatures"][0]):
        with pytest.raises((DescriptorError, VerificationError)):
            verify_signature(
                Descriptor.from_document(stored | {"signatures": [signature]}), "s", PUBLIC
            )


def as_version_1(certificate, issuer):
    """No library writes such a certificate any more, so its DER is cut down and signed anew."""

    def element(tag, content):
        size = len(content).to_bytes(2, "big").lstrip(b"\0")
        return (
            bytes([tag])
            + (size if len(content) < 128 else bytes([128 + len(size)]) + size)
            + content
        )

    value = certificate.value
    bare = x509.CertificateBuilder(
        value.issuer,
        value.subject,
        value.public_key(),
        1,
        value.not_valid_before_utc,
        value.not_valid_after_utc,
    ).sign(issuer.key, hashes.SHA256())
    body = element(0x30, bare.tbs_certificate_bytes[4:].removeprefix(bytes.fromhex("a003020102")))
    signature = issuer.key.sign(body, ec.ECDSA(hashes.SHA256()))
    algorithm = bytes.fromhex("300a06082a8648ce3d040302")
    der = element(0x30, body + algorithm + element(0x03, b"\0" + signature))
    certificate.value = x509.load_der_x509_certificate(der)
    assert certificate.value.version == x509.Version.v1
    return certificate


def test_a_version_1_signer_is_accepted_under_its_own_root_only():
    leaf = as_version_1(signer(ROOT), ROOT)
    assert verdict(signed(chain=[leaf]), bundle(ROOT)) == "valid"
    assert "not trusted" in verdict(signed(chain=[leaf]), bundle(Certificate("root")))


def test_an_ed25519_root_is_accepted_with_the_usual_checks():
    root = Certificate("root", key=Ed25519PrivateKey.generate(), depth=0)
    assert verdict(signed(chain=[signer(root)]), bundle(root)) == "valid"
    server = signer(root, extensions=[x509.ExtendedKeyUsage([Usage.SERVER_AUTH])])
    too_deep, no_ca = Certificate("middle", root), Certificate("middle", root, ca=False)
    for chain in ([server], [signer(too_deep), too_deep], [signer(no_ca), no_ca]):
        assert "not trusted" in verdict(signed(chain=chain), bundle(root))
