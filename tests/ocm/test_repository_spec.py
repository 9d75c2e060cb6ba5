import pytest

from discovery_controller.ocm.errors import RepositorySpecError
from discovery_controller.ocm.reference import parse_reference
from discovery_controller.ocm.repository_spec import CtfSpec, OciSpec, parse_repository_spec
from tests.formats.mutations import damaged_bytes, damaged_values


def oci(base_url, **fields):
    return {"type": "OCIRegistry", "baseUrl": base_url, **fields}


@pytest.mark.parametrize("suffix", ["", "/v1"])
def test_every_spelling_of_a_type_gives_the_same_spec(suffix):
    for name in ("OCIRepository", "OCIRegistry", "ociRegistry", "OCI", "oci"):
        spec = oci("r.example", type=name + suffix, componentNameMapping="urlPath", subPath=None)
        assert parse_repository_spec(spec) == OciSpec("r.example")
    for name, mode in (("CommonTransportFormat", "readwrite|create"), ("CTF", 1), ("ctf", None)):
        spec = {"type": name + suffix, "filePath": "./a", "accessMode": mode}
        assert parse_repository_spec(spec) == CtfSpec("./a")


@pytest.mark.parametrize(
    ("spec", "origin", "prefix"),
    [
        (oci("r.example"), "https://r.example", ""),
        (oci("oci://R.example/a/b/"), "https://r.example", "a/b"),
        (oci("127.0.0.1:5000"), "https://127.0.0.1:5000", ""),
        (oci("http://[0::1]:5000/a", subPath="/b/c"), "http://[::1]:5000", "a/b/c"),
        (oci(" docker.io/acme\n"), "https://registry-1.docker.io", "acme"),
    ],
)
def test_a_registry_spec_gives_the_origin_and_the_name_prefix(spec, origin, prefix):
    parsed = parse_repository_spec(spec)
    assert (parsed.origin, parsed.prefix) == (origin, prefix)
    assert parse_repository_spec(parsed.to_json()) == parsed


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("hunter2", "must be a mapping"),
        ({}, "type is missing"),
        (oci("r.example", type="ociregistry"), "case-sensitive"),
        (oci(""), "baseUrl is missing"),
        (oci(7), "baseUrl must be a string"),
        (oci("https://me:hunter2@r.example"), "must not hold a user or password"),
        (oci("https://me:hunter2/x@r.example"), "must not hold a user or password"),
        (oci("ftp://r.example"), "scheme"),
        (oci("r.example:hunter2"), "registry address"),
        (oci("r.example:70000"), "between 1 and 65535"),
        (oci("r.example\\other.example"), "registry address"),
        (oci("r.example/a?token=hunter2"), "path segment of baseUrl"),
        (oci("r.example", subPath="a/../b"), "path segment of subPath"),
        (oci("r.example/" + "a" * 2000), "limit of 1,024"),
        ({"type": "ctf"}, "filePath is missing"),
        ({"type": "ctf", "filePath": "a", "accessMode": "hunter2"}, "accessMode"),
    ],
)
def test_a_bad_spec_is_refused_without_being_repeated(spec, message):
    with pytest.raises(RepositorySpecError, match=message) as caught:
        parse_repository_spec(spec)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("repository", "expected"),
    [
        ("http://127.0.0.1:5000", OciSpec("127.0.0.1", 5000, "http")),
        ("http://[::1]:5000", OciSpec("::1", 5000, "http")),
        ("r.example/a/b", OciSpec("r.example", path="a/b")),
        ("localhost", OciSpec("localhost")),
        ("registry:5000", OciSpec("registry", 5000)),
        ("oci::registry", OciSpec("registry")),
        ("OCIRegistry/v1::https://r.example", OciSpec("r.example", scheme="https")),
        ("./r.example", CtfSpec("./r.example")),
        ("/data/a:b@c", CtfSpec("/data/a:b@c")),
        ("catalog.TGZ", CtfSpec("catalog.TGZ")),
        ("catalog", CtfSpec("catalog")),
        (".", CtfSpec(".")),
        ("ctf::r.example", CtfSpec("r.example")),
        ("file:///data/my%20catalog", CtfSpec("/data/my catalog")),
    ],
)
@pytest.mark.parametrize("separator", ["//", "/component-descriptors/", "///"])
def test_the_type_of_a_references_repository_is_guessed(repository, separator, expected):
    assert parse_reference(f"{repository}{separator}acme.org/shop") == (
        expected,
        "acme.org/shop",
        None,
    )


@pytest.mark.parametrize("version", ["1.0.0", "v1.2", "1.0.0+build.7", "rel-2026.T08b.01"])
def test_a_reference_may_name_any_version(version):
    assert parse_reference(f"r.example:5000//acme.org/shop:{version}").version == version


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("r.example/acme.org/shop:1.0.0", "no '//'"),
        ("https://r.example/acme.org/shop", "no '//'"),
        ("//acme.org/shop", "no repository"),
        ("r.example//", "component name"),
        ("r.example//acme.org/../shop", "component name"),
        ("r.example//acme.org/shop:", "one exact version"),
        ("r.example//acme.org/shop:>=one", "one exact version"),
        ("r.example//acme.org/shop:1@sha256:" + "a" * 64, "@digest"),
        ("s3::bucket//acme.org/shop", "oci or ctf"),
        ("me:hunter2@r.example//acme.org/shop", "user or password"),
    ],
)
def test_a_bad_reference_is_explained(text, message):
    with pytest.raises(RepositorySpecError, match=message):
        parse_reference(text)


def test_damage_gives_a_spec_that_survives_storage_or_a_spec_error():
    texts = damaged_bytes(b"oci::http://[::1]:5000/a//acme.org/shop:1.0.0", 2000)
    attempts = [
        (lambda t: parse_reference(t)[0], t.decode(errors="surrogateescape")) for t in texts
    ]
    for sample in (
        oci("r.example/a", subPath="b"),
        {"type": "ctf", "filePath": "a", "accessMode": 0},
    ):
        attempts += [(parse_repository_spec, spec) for spec in damaged_values(sample)]
    accepted = 0
    for parse, given in attempts:
        try:
            spec = parse(given)
        except RepositorySpecError:
            continue
        assert parse_repository_spec(spec.to_json()) == spec
        accepted += 1
    assert 0 < accepted < len(attempts)
