import pytest

from discovery_controller.ocm.repository_spec import CtfSpec, OciSpec
from discovery_controller.pipeline import ExtractError
from tests.ocm.scripted_registry import component
from tests.pipeline.catalogs import ask, resource

SHA = "sha256:" + "ab" * 32
LOCAL = {"type": "localBlob/v1", "localReference": SHA, "mediaType": "text/plain"}
MIRROR = OciSpec("mirror.test", 5000, "http", "copies", "team")


async def value_of(expression, access=None, **options):
    documents = [component("x/app", resources=[resource("it", access=access)])]
    outcome = await ask(documents, {"extract": {"byResources": {"it": expression}}}, **options)
    return outcome.items[0]["it"]


def address(host, repository, tag="", digest=""):
    reference = "@".join(filter(None, (tag, digest)))
    parts = {"repository": repository, "reference": reference, "tag": tag, "digest": digest}
    return {"host": host, "registry": host, **parts}


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("semverCheck('v1.10', '>=1.9.0 <2')", True),
        ("semverCheck('1.10.0-rc.1', '>=1.9.0')", False),
        ("semverCompare('v1.9.0', 'v1.10.0')", -1),
        ("semverCompare('1.0.0+a', 'v1')", 0),
        ("semverCompare('0.4.0-build.516', '0.4.0-build.99')", 1),
        ("semverMax(['v1.9.0', 'v1.10.0', '1.10.0-rc.1'])", "v1.10.0"),
        ("pep440Check('2.1.post1', '~=2.0, >=2.1')", True),
        ("pep440Check('1!0.1', '<5')", False),
        ("pep440Check('2.0rc1', '>=1.0')", False),
        ("pep440Check('2.0rc2', '>=2.0rc1')", True),
    ],
)
async def test_version_functions(expression, expected):
    assert await value_of(expression) == expected


@pytest.mark.parametrize(
    ("expression", "problem"),
    [
        ("semverCompare('1.0.0', 'rel-2026')", "rel-2026"),
        ("semverMax([])", "empty"),
        ("semverMax(dyn(['1.0.0', 2]))", "list of strings"),
        ("pep440Check('1.25.5-distroless', '>=1')", "not a PEP 440 version"),
        ("pep440Check('1', '^1')", "not a PEP 440 specifier"),
        (f"pep440Check('{'9' * 5000}', '>1')", "at most 512"),
        ("'a.test/Upper:1'.toOCI()", "repository is not valid"),
        ("'a.test/app@sha256:12'.toOCI()", "digest is not valid"),
        ("'a.test/app:1:2'.toOCI()", "tag is not valid"),
        ("''.toOCI()", "not an OCI address"),
        ("toOCI(dyn(1))", "no such overload"),
    ],
    ids=lambda text: text[:30],
)
async def test_bad_arguments_are_errors_and_not_false(expression, problem):
    with pytest.raises(ExtractError, match=problem):
        await value_of(expression)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a.test/team/app:v1", address("a.test", "team/app", "v1")),
        (f"http://a.test:5000/app:v1@{SHA}", address("a.test:5000", "app", "v1", SHA)),
        (f"oci://[::1]:5000/app@{SHA}", address("[::1]:5000", "app", "", SHA)),
        ("a.test/app", address("a.test", "app")),
        ("alpine:3.21", address("", "alpine", "3.21")),
        ("docker.io/library/alpine", address("registry-1.docker.io", "library/alpine")),
        (SHA, address("", "", "", SHA)),
    ],
)
async def test_to_oci_takes_an_address_apart(text, expected):
    assert await value_of(f"['{text}'.toOCI(), toOCI('{text}')]") == [expected, expected]


@pytest.mark.parametrize(
    ("access", "expected"),
    [
        ({"type": "OCIImage/v1", "imageReference": "a.test/app:1"}, address("a.test", "app", "1")),
        (LOCAL, address("mirror.test:5000", "copies/team/component-descriptors/x/app", "", SHA)),
        (
            {"type": "relativeOciReference", "reference": "images/app:1"},
            address("mirror.test:5000", "images/app", "1"),
        ),
        (
            {"type": "ociBlob", "ref": "a.test/app", "digest": SHA},
            address("a.test", "app", "", SHA),
        ),
        (
            {"type": "helm", "helmRepository": "oci://a.test/charts/", "helmChart": "app:1.0.0+b"},
            address("a.test", "charts/app", "1.0.0_b"),
        ),
        (
            {
                "type": "Helm/v1",
                "helmRepository": "oci://a.test",
                "helmChart": "app",
                "version": "2",
            },
            address("a.test", "app", "2"),
        ),
    ],
)
async def test_to_oci_finds_the_address_of_an_access(access, expected):
    assert await value_of("resource.access.toOCI()", access, homes={"x/app": MIRROR}) == expected


@pytest.mark.parametrize(
    ("access", "problem"),
    [
        ({"type": "wget", "url": "https://a.test/x"}, "type 'wget' has no OCI address"),
        ({"type": "helm", "helmRepository": "https://a.test", "helmChart": "a:1"}, "oci://"),
        (LOCAL, "only in a registry"),
    ],
)
async def test_an_access_with_no_address_fails_and_is_not_silently_left_out(access, problem):
    homes = {"x/app": CtfSpec("a.tgz")}
    with pytest.raises(ExtractError, match=problem) as caught:
        await value_of("resource.access.toOCI()", access, homes=homes)

    guarded = caught.value.message.partition("guard it: ")[2].partition(" (component")[0]
    assert await value_of(guarded, access, homes=homes) == {}


async def test_has_oci_knows_where_the_descriptor_came_from():
    assert await value_of("resource.access.hasOCI()", LOCAL, homes={"x/app": MIRROR}) is True
    assert await value_of("dyn(null).hasOCI()") is False


async def test_a_local_blob_in_an_archive_has_the_address_of_its_global_access():
    access = {**LOCAL, "globalAccess": {"type": "ociArtifact", "imageReference": "a.test/app:1"}}

    found = await value_of("resource.access.toOCI()", access, homes={"x/app": CtfSpec("a.tgz")})

    assert found == address("a.test", "app", "1")


# The same access twice, with an integer in it so that CEL sees a copy.
SPREAD = [
    component(
        "x/here", references=["x/there"], resources=[resource("it", access=LOCAL | {"size": 1})]
    ),
    component("x/there", resources=[resource("it", access=LOCAL | {"size": 1})]),
]


@pytest.mark.parametrize(
    "extract",
    [
        {"byResources": {"host": "resource.access.toOCI().host"}},
        {"byComponents": {"host": "component.resources[0].access.toOCI().host"}},
        {
            "expression": "components.map(d, d.component.resources).flatten()"
            ".map(r, {'host': r.access.toOCI().host})"
        },
    ],
)
async def test_an_access_is_relative_to_its_own_descriptors_repository_in_every_mode(extract):
    outcome = await ask(SPREAD, {"extract": extract}, homes={"x/there": MIRROR})

    assert outcome.items == [{"host": "registry.test"}, {"host": "mirror.test:5000"}]


async def test_a_selector_can_ask_where_a_resource_is():
    spec = {"resourceSelector": {"expression": "resource.access.toOCI().host.startsWith('mirror')"}}

    outcome = await ask(SPREAD, spec, homes={"x/there": MIRROR})

    assert [document["component"]["name"] for document in outcome.items] == ["x/there"]


async def test_a_made_up_relative_access_is_refused_rather_than_given_a_guessed_repository():
    expression = "[{'type': 'relativeOciReference', 'reference': 'a:1'}.toOCI()]"

    with pytest.raises(ExtractError, match="must be taken from a descriptor"):
        await ask(SPREAD, {"extract": {"expression": expression}})
