"""`verify`, `images`, `sbom`, `versions` and the gates, on what the Go tools wrote."""

import copy
import hashlib
import json
import random
from importlib.resources import files

import jsonschema
import pytest
from referencing import Registry, Resource

from discovery_controller.formats.errors import FormatError
from discovery_controller.ocm.config.signing import PublicKey
from discovery_controller.ocm.descriptor.model import Descriptor
from discovery_controller.ocm.errors import DescriptorError
from discovery_controller.ocm.graph.attached import packages_in
from discovery_controller.ocm.graph.model import Graph
from discovery_controller.ocm.graph.verify import verify_graph
from discovery_controller.ocm.repository import Fetched
from discovery_controller.ocm.storage.publish import write_ctf
from tests.cli.graph.searches import FINDS_THE_WEB_COMPONENT
from tests.cli.running import cli, cli_json, gardener, store
from tests.ocm.repository.reading import ocmconfig
from tests.ocm.scripted_registry import component
from tests.pipeline.catalogs import REGISTRY, labels, resource
from tests.public_data import public_data

SIGNED = public_data("ocm/signed")
KEY = SIGNED / "k.pub"


def product(archive="v2-signed", version="1.0.0"):
    return f"{SIGNED / archive}.tgz//acme.org/product:{version}"


def digest(value, normalisation="ociArtifactDigest/v1"):
    return {"hashAlgorithm": "SHA-256", "normalisationAlgorithm": normalisation, "value": value}


def image(address, value=None, name="app"):
    access = {"type": "ociArtifact", "imageReference": address}
    return resource(name, access=access, **({"digest": digest(value)} if value else {}))


VERDICTS = [
    *(("v2-signed", name, "k.pub", None) for name in ("pss", "pkcs", "s512", "v3")),
    ("v2-signed", "pem", "ca.crt", None),
    ("v2-signed", "gpg", "gpg.pub", "'GPG' is not supported"),
    ("v2-copy-resources", "pss", "k.pub", None),
    (
        "v2-signed-child-replaced",
        "pss",
        "k.pub",
        "acme.org/db:16.4.0-build.7 > acme.org/base:3.19.0",
    ),
    ("legacy-signed-v3", "release", "k.pub", None),
    ("legacy-signed-norm-v2", "release", "k.pub", None),
    ("legacy-signed-norm-v1", "release", "k.pub", "'jsonNormalisation/v1' is not supported"),
    ("legacy-signed-certificate", "release.acme.org", "ca.crt", None),
]


@pytest.mark.parametrize(("archive", "signature", "key", "fault"), VERDICTS)
def test_each_archive_gets_the_right_verdict(archive, signature, key, fault):
    flags = ("--signature", signature, "--key", SIGNED / key)
    result = cli("verify", product(archive), *flags, code=1 if fault else 0)
    assert (fault or f"the signature {signature} of acme.org/product:1.0.0 holds") in result.stdout


def test_every_archive_has_a_verdict():
    assert {f"{row[0]}.tgz" for row in VERDICTS} == {file.name for file in SIGNED.glob("*.tgz")}


def test_without_a_key_only_digests_are_checked_and_a_gap_is_named(tmp_path):
    assert "only digests" in cli("verify", product()).stdout
    cli("verify", product("v2-signed-child-replaced"), code=1)
    unpinned = store(tmp_path, [component("x/a", references=["x/b"]), component("x/b")])
    assert "x/b:1.0.0 is unpinned" in cli("verify", unpinned, code=1).stdout
    assert "not signed" in cli("verify", unpinned, "--key", KEY, code=1).stdout


def test_local_blobs_are_checked(tmp_path):
    assert cli_json("verify", product("v2-copy-resources"), "--resources")["resources"] == 10
    local = {"type": "localBlob", "localReference": f"sha256:{hashlib.sha256(b'a').hexdigest()}"}
    wrong = resource(
        "blob", type="blob", access=local, digest=digest("0" * 64, "genericBlobDigest/v1")
    )
    write_ctf(tmp_path, [component("x/a", resources=[wrong])], blobs=[b"a"])
    assert "digest mismatch" in cli("verify", f"{tmp_path}//x/a", "--resources", code=1).stdout


@pytest.mark.parametrize(
    ("entry", "credentials", "code", "saying"),
    [
        ({"signature": "pss"}, "Credentials", 0, "the signature pss"),
        ({"signature": "pss"}, "RSACredentials", 0, "the signature pss"),
        ({"signer": {"type": "RSASigningConfiguration/v1alpha1"}}, None, 0, "only digests"),
        ({"signature": "pss"}, None, 1, "no public key"),
        (
            {"signature": "pss", "verifier": {"type": "GPGSigningConfiguration"}},
            "Credentials",
            1,
            "GPG",
        ),
        ({"signature": "nightly"}, "Credentials", 1, "not found"),
    ],
)
def test_the_configuration_demands_a_signature(tmp_path, entry, credentials, code, saying):
    key = {"publicKeyPEM": KEY.read_text()}
    forms = {"Credentials": [{"properties": key}], "RSACredentials": [key], None: []}
    consumer = {
        "identity": {"type": "RSA/v1alpha1", "signature": entry.get("signature")},
        "credentials": [{"type": f"{credentials}/v1", **form} for form in forms[credentials]],
    }
    (config := tmp_path / "config").write_text(
        ocmconfig(
            {"type": "signing.config.ocm.software/v1alpha1", **entry},
            {"type": "credentials.config.ocm.software", "consumers": [consumer]},
        )
    )
    assert saying in cli("verify", product(), "--config", config, code=code).output
    cli("query", product(), "--verify-graph", "--config", config, code=code)


def signed_places(value, path=()):
    if isinstance(value, dict):
        for name, member in value.items():
            if name not in ("access", "repositoryContexts"):
                yield from signed_places(member, (*path, name))
    elif isinstance(value, list):
        for index, member in enumerate(value):
            yield from signed_places(member, (*path, index))
    elif value is not None:
        yield path


@pytest.mark.parametrize(
    ("archive", "signature"),
    [("v2-signed", "pss"), ("legacy-signed-v3", "release"), ("legacy-signed-norm-v2", "release")],
)
def test_changing_any_one_signed_field_fails(archive, signature):
    documents = cli_json("query", product(archive))["components"]
    keys, chance = [PublicKey(signature, KEY.read_bytes())], random.Random(14)
    ids = [Descriptor.from_document(each).id for each in documents]
    root = next(id for id in ids if id.name == "acme.org/product")

    def faults(changed):
        nodes = [Fetched(Descriptor.from_document(each), "", REGISTRY) for each in changed]
        return verify_graph(Graph(root, dict(zip(ids, nodes, strict=True))), keys=keys).faults

    assert faults(documents) == []
    tried = 0
    for number, document in enumerate(documents):
        for *path, last in signed_places(document["component"]):
            changed = copy.deepcopy(documents)
            parent = changed[number]["component"]
            for step in path:
                parent = parent[step]
            if last == "componentName" or (last == "version" and "componentName" in parent):
                continue  # The walk would fetch another version, and check the parent as here.
            if path[-2:-1] == ["labels"] and not parent.get("signing"):
                continue
            old = parent[last]
            parent[last] = old + chance.choice("abc") if isinstance(old, str) else not old
            try:
                assert faults(changed), (ids[number], path, last)
                tried += 1
            except DescriptorError:
                pass
    assert tried > 80


def test_query_says_what_it_verified_and_names_a_field_that_no_record_has():
    status = cli_json("query", product(), "--verify-graph", "-c", "a=resource.nmae", "-c", "b=1")
    assert status["summary"]["verified"] == {"signatures": [], "references": 4}
    assert status["conditions"][0]["message"].endswith('but no record has "a"')
    failed = cli_json("query", product("v2-signed-child-replaced"), "--verify-graph", code=1)
    assert failed["conditions"][0]["reason"] == "VerificationFailed"


def test_both_tools_give_the_same_pinned_addresses():
    lines = cli("images", product()).stdout.splitlines()
    assert len(lines) == 6
    assert all(line.startswith("127.0.0.1:15731/images/") and "@sha256:" in line for line in lines)
    assert cli("images", product("legacy-signed-v3")).stdout.splitlines() == lines
    records = cli("query", product(), "--type=ociImage", "-ci=resource.image()", "-olines").stdout
    assert sorted(records.splitlines()) == lines


def test_an_image_that_cannot_be_pulled_is_named():
    assert "agent:1.0.0[arch=arm64]" in cli("images", product("v2-copy-resources"), code=1).stderr
    selector = "--resource-where=resource.hasImage()"
    cli("query", product("v2-copy-resources"), selector, "--fail-if-empty", code=3)


def test_odd_addresses(tmp_path):
    a, b = "a" * 64, "b" * 64
    images = [
        image("alpine:3"),
        image("oci://r.example/x:1", a),
        image("r.example/x:1", b),
        image(f"r.example/y@sha256:{a}", b, "contradicted"),
    ]
    ref = store(tmp_path, [component("x/a", resources=images)])
    result = cli("images", ref, "--mirror", "m.example/in/", code=1)
    assert result.stdout.splitlines() == [
        "docker.io/library/alpine:3\tm.example/in/library/alpine:3",
        f"r.example/x:1@sha256:{a}\tm.example/in/x:sha256-{a}",
        f"r.example/x:1@sha256:{b}\tm.example/in/x:sha256-{b}",
    ]
    assert "alpine:3 has no digest" in result.stderr
    assert "contradicted" in result.stderr


@pytest.mark.parametrize("text", FINDS_THE_WEB_COMPONENT)
def test_why_gives_no_false_all_clear(text):
    matches = cli_json("why", product("v2-copy-resources"), text)["matches"]
    assert [match["component"]["name"] for match in matches] == ["acme.org/web"]


def test_why_searches_global_access_and_says_when_a_digest_is_too_short(tmp_path):
    access = {"type": "localBlob", "globalAccess": {"imageReference": "r.example/elsewhere"}}
    ref = store(tmp_path, [component("x/a", resources=[resource("app", access=access)])])
    cli("why", ref, "elsewhere", "--fail-if-any", code=3)
    assert "at least 8 digits" in cli("why", ref, "sha256:71d0", code=2).stderr
    assert "a digest needs 8 digits" in cli("why", ref, "71d05").stderr


@pytest.mark.parametrize("archive", ["v2-signed", "legacy-signed-v3"])
def test_why_finds_a_package_in_an_attached_sbom(archive):
    cli("why", product(archive), "log4j", "--fail-if-any")
    result = cli("why", product(archive), "log4j-core 2.14", "--sboms", "--fail-if-any", code=3)
    assert result.stdout.startswith("acme.org/web:1.0.0\n  lists ")


def test_an_sbom_that_cannot_be_read_is_listed_and_passes_no_gate(tmp_path):
    local = {"type": "localBlob", "localReference": f"sha256:{hashlib.sha256(b'{').hexdigest()}"}
    write_ctf(
        tmp_path,
        [component("x/a", resources=[resource("bom", type="sbom", access=local)])],
        blobs=[b"{"],
    )
    question = ("why", f"{tmp_path}//x/a", "log4j", "--sboms")
    assert [each["sbom"] for each in cli_json(*question)["unreadSboms"]] == ["bom:1.0.0"]
    assert "cannot read the SBOM bom" in cli(*question, "--fail-if-any", code=1).stderr


@pytest.mark.parametrize(
    "text",
    [
        '{"bomFormat": "CycloneDX", "components": [{"name": "a", "components": [PACKAGE]}]}',
        '<bom xmlns="http://cyclonedx.org/schema/bom/1.5"><components><component>'
        "<name>log4j</name><version>2</version></component></components></bom>",
        '{"spdxVersion": "SPDX-2.3", "packages": [{"name": "log4j", "versionInfo": "2"}]}',
        "spdxVersion: SPDX-2.3\npackages: [{name: log4j, versionInfo: 2}]",
        "\ufeffSPDXVersion: SPDX-2.3\r\nPackageName: log4j\r\nPackageVersion: 2\r\n",
    ],
)
def test_each_sbom_format_is_read(text):
    text = text.replace("PACKAGE", '{"name": "log4j", "version": "2"}')
    assert "log4j:2" in map(str, packages_in(text.encode()))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"bomFormat": "CycloneDX",\n"components": [', "^line 2: "),
        ("spdxVersion: SPDX-2.3\npackages:\n\t- name: a", "^line 3: "),
        ('<bom xmlns="http://cyclonedx.org/schema/bom/1.5">\n</b>', "^line 2: the XML"),
        ("spdxVersion: SPDX-2.3\npackages: [{name: a, versionInfo: 2.10}]", "put it in quotes"),
        ("<Document><spdxVersion>SPDX-2.3</spdxVersion></Document>", "SPDX 2 in JSON"),
    ],
)
def test_an_unreadable_sbom_names_the_cause(text, cause):
    with pytest.raises(FormatError, match=cause):
        packages_in(text.encode())


def assert_fits_the_schema(document):
    folder = files("cyclonedx.schema._res")
    schemas = {
        f.name: json.loads(f.read_bytes()) for f in folder.iterdir() if f.name.endswith(".json")
    }

    def retrieve(uri):
        return Resource.from_contents(schemas[uri.rpartition("/")[2]])

    schema = schemas["bom-1.6.SNAPSHOT.schema.json"]
    jsonschema.Draft7Validator(schema, registry=Registry(retrieve=retrieve)).validate(document)


def test_the_sbom_of_gardener_fits_the_schema_and_never_varies():
    text = cli("sbom", gardener()).stdout
    document = json.loads(text)
    assert_fits_the_schema(document)
    assert cli("sbom", gardener()).stdout == text
    refs = {
        each["bom-ref"] for each in (*document["components"], document["metadata"]["component"])
    }
    assert len(refs) == 24 + 175
    assert {each["ref"] for each in document["dependencies"]} == refs
    assert (
        sum(each.get("purl", "").startswith("pkg:oci/") for each in document["components"]) >= 102
    )


def test_attached_sboms_are_nested():
    document = json.loads(cli("sbom", product("v2-copy-resources"), "--sboms").stdout)
    assert_fits_the_schema(document)
    nested = [p["name"] for each in document["components"] for p in each.get("components", ())]
    assert "log4j-core" in nested
    alpine = next(each for each in document["components"] if each["name"] == "alpine")
    assert alpine["hashes"][0]["content"] in alpine["purl"]


def test_versions_and_constraints(tmp_path):
    store(tmp_path, [component("x/a", v) for v in ("1.10.0", "1.9.0", "2.0.0", "2.1.0-rc.1")])
    listed = cli("versions", f"{tmp_path}//x/a").stdout.split()
    assert listed == ["1.9.0", "1.10.0", "2.0.0", "2.1.0-rc.1"]
    assert cli("versions", f"{tmp_path}//x/a:1.x").stdout.split() == listed[:2]
    for constraint, chosen in (("1.x", "1.10.0"), (">=1 <1.10", "1.9.0"), ("^2", "2.0.0")):
        assert cli("tree", f"{tmp_path}//x/a:{constraint}").stdout == f"x/a:{chosen}\n"
    assert "no such version" in cli("tree", f"{tmp_path}//x/a:^3", code=1).stderr


def test_the_bare_payload_and_the_gates():
    question = ("query", product(), "--resource=alpine", "-c", "v=resource.version")
    assert len(json.loads(cli(*question, "-o", "payload").stdout)) == 1
    cli(*question, "--fail-if-any", code=3)
    cli(*question, "--fail-if-empty")
    cli("diff", product(), product(), "--exit-code")
    cli("diff", product(), product(version="1.1.0"), "--exit-code", code=3)


@pytest.mark.parametrize(
    ("changes", "same"),
    [({}, True), ({"value": "b" * 64}, False), ({"labels": labels(tier="gold")}, False)],
)
def test_diff_tells_equal_content_from_a_real_change(tmp_path, changes, same):
    def release(version, value="a" * 64, **fields):
        shipped = image(f"r.example/app:{version}", value) | {"version": version}
        child = component("x/child", version, resources=[shipped], **fields)
        return store(
            tmp_path / version,
            [component("x/a", version, references=[("x/child", version)]), child],
        )

    changed = cli_json("diff", release("1.0.0"), release("1.0.1", **changes))["components"][
        "changed"
    ]
    assert [each["sameContent"] for each in changed] == [same, same]
