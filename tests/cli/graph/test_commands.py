import copy

import pytest

from tests.cli.running import cli, cli_json, store
from tests.ocm.scripted_registry import component
from tests.pipeline.catalogs import chain, labels, ladder, resource

HEX = "db0123456789abcdef" * 3 + "0123456789"
DIGEST = {
    "hashAlgorithm": "SHA-256",
    "normalisationAlgorithm": "ociArtifactDigest/v1",
    "value": HEX,
}
SHOP = [
    component("x/shop", references=["x/web", "x/base", "x/base", "x/jobs"]),
    component("x/web", references=["x/base"], resources=[resource("nginx")]),
    component("x/jobs", references=["x/web"]),
    component("x/base", resources=[resource("alpine", "3.21", digest=DIGEST)]),
]


@pytest.fixture
def shop(tmp_path):
    return store(tmp_path, SHOP)


def test_the_tree_shows_a_shared_subtree_once_where_it_is_nearest(shop):
    assert cli("tree", shop, "--resources").stdout.splitlines() == [
        "x/shop:1.0.0",
        "├── x/web:1.0.0",
        "│   ├── nginx:1.0.0  ociImage  images.test/nginx:1.0.0",
        "│   └── x/base:1.0.0 (see below)",
        "├── x/base:1.0.0",
        "│   └── alpine:3.21  ociImage  images.test/alpine:3.21",
        "└── x/jobs:1.0.0",
        "    └── x/web:1.0.0 (see above)",
    ]


def test_the_tree_says_what_its_depth_cuts_off(tmp_path):
    ref = store(tmp_path, chain(4))

    assert cli("tree", ref, "--depth", 1).stdout.endswith("link-1:1.0.0 (1 reference not shown)\n")
    assert len(cli_json("tree", ref, "--depth", 1)["components"]) == 2


def test_the_tree_as_json_lists_each_component_once(shop):
    components = cli_json("tree", shop, "--resources")["components"]

    assert [(each["name"], each["depth"]) for each in components] == [
        ("x/shop", 0),
        ("x/web", 1),
        ("x/base", 1),
        ("x/jobs", 1),
    ]
    assert components[1]["references"] == [{"name": "x/base", "version": "1.0.0"}]
    assert components[2]["resources"][0]["digest"] == f"sha256:{HEX}"


def test_why_lists_every_path_shortest_first(shop):
    assert cli("why", shop, "alpine").stdout.splitlines() == [
        "x/base:1.0.0",
        "  ships alpine:3.21  ociImage  images.test/alpine:3.21",
        "  path  x/shop:1.0.0 > x/base:1.0.0",
        "  path  x/shop:1.0.0 > x/web:1.0.0 > x/base:1.0.0",
        "  path  x/shop:1.0.0 > x/jobs:1.0.0 > x/web:1.0.0 > x/base:1.0.0",
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("X/JOBS", ["x/jobs"]),
        ("shop:1.0", ["x/shop"]),
        ("alpine:3.21", ["x/base"]),
        ("images.test/", ["x/base", "x/web"]),
        (HEX[:12], ["x/base"]),
        (f"sha256:{HEX}", ["x/base"]),
        (f"mirror.test/renamed@sha256:{HEX}", ["x/base"]),
        ("db", []),
        (".*", []),
    ],
)
def test_why_matches_names_addresses_and_digests(shop, text, expected):
    assert [
        each["component"]["name"] for each in cli_json("why", shop, text)["matches"]
    ] == expected


def test_why_finds_a_digest_that_only_the_address_holds(tmp_path):
    access = {"type": "ociArtifact", "imageReference": f"images.test/app@sha256:{HEX}"}
    ref = store(tmp_path, [component("x/a", resources=[resource("app", access=access)])])

    assert [len(cli_json("why", ref, text)["matches"]) for text in (HEX, "app@sha", "db")] == [
        1,
        1,
        0,
    ]


def test_why_finds_a_local_blob_of_an_older_archive_by_its_digest(tmp_path):
    access = {"type": "localBlob", "localReference": f"sha256.{HEX}"}
    ref = store(tmp_path, [component("x/a", resources=[resource("app", access=access)])])

    assert len(cli_json("why", ref, f"sha256:{HEX}")["matches"]) == 1
    assert cli_json("why", ref, "db")["matches"] == []


def test_why_says_when_nothing_matches(shop):
    assert cli("why", shop, "redis").stderr == 'nothing matches "redis" in 4 component versions\n'


def test_why_counts_exponentially_many_paths_without_following_them(tmp_path):
    (match,) = cli_json("why", store(tmp_path, ladder(40)), "bottom", "--max-paths", 3)["matches"]

    assert match["pathCount"] == 2**40
    assert len(set(map(tuple, match["paths"]))) == 3
    assert all(len(path) == 42 for path in match["paths"])
    assert "and at least 9,007," in cli("why", store(tmp_path, ladder(70)), "bottom").stdout


def test_a_chain_deeper_than_the_interpreters_stack_is_shown(tmp_path):
    ref = store(tmp_path, chain(1100))

    assert len(cli("tree", ref).stdout.splitlines()) == 1100
    assert len(cli_json("why", ref, "link-1099")["matches"][0]["paths"][0]) == 1100


@pytest.mark.parametrize("command", [["tree"], ["why", "x"], ["graph", "--html", "-"]])
def test_an_incomplete_graph_gives_no_partial_answer(tmp_path, command):
    result = cli(command[0], store(tmp_path, SHOP[:-1]), *command[1:], code=1)

    assert result.stdout == ""
    assert "cannot resolve x/base:1.0.0" in result.stderr


def test_a_page_that_cannot_be_written_is_explained(shop, tmp_path):
    assert "cannot write" in cli("graph", shop, "--html", tmp_path / "absent/a.html", code=2).stderr


@pytest.fixture
def diff(tmp_path):
    def diff(old, new, run=cli):
        return run("diff", store(tmp_path / "old", old), store(tmp_path / "new", new))

    return diff


def product(*parts):
    targets = [(part["component"]["name"], part["component"]["version"]) for part in parts]
    return [component("x/all", references=targets), *parts]


def test_diff_lists_what_was_added_removed_and_changed(diff):
    old = product(
        component(
            "x/web", resources=[resource("nginx", "1.26"), resource("gone"), resource("same")]
        ),
        component("x/old", resources=[resource("legacy")]),
        component("x/steady"),
    )
    new = product(
        component("x/web", "1.1.0", resources=[resource("same"), resource("nginx", "1.27")]),
        component("x/new"),
        component("x/steady"),
    )

    result = diff(old, new)

    assert result.stdout.splitlines() == [
        "~ x/all 1.0.0 (componentReferences)",
        "+ x/new 1.0.0",
        "- x/old 1.0.0",
        "    - legacy 1.0.0  images.test/legacy:1.0.0",
        "~ x/web 1.0.0 -> 1.1.0",
        "    - gone 1.0.0  images.test/gone:1.0.0",
        "    ~ nginx 1.26 -> 1.27  images.test/nginx:1.27",
    ]
    assert result.stderr.startswith(
        "components: 1 added, 1 removed, 2 changed; resources: 0 added, 2"
    )
    (changed,) = diff(old, new, cli_json)["resources"]["changed"]
    assert (changed["from"]["version"], changed["fields"]) == ("1.26", ["version", "access"])


def test_diff_pairs_several_versions_of_one_name_by_their_series(diff):
    old = product(*(component("x/scaler", version) for version in ("1.29.2", "1.30.2", "1.31.0")))
    new = product(*(component("x/scaler", version) for version in ("1.30.3", "1.31.0")))

    assert diff(old, new).stdout.splitlines()[1:] == [
        "- x/scaler 1.29.2",
        "~ x/scaler 1.30.2 -> 1.30.3 (same content)",
    ]


def test_diff_keeps_resources_of_one_identity_apart(diff):
    old = [component("x/a", resources=[resource("twin")] * 2)]
    new = [component("x/a", resources=[resource("twin")] * 3)]

    assert diff(old, new).stdout.splitlines()[1:] == ["    + twin 1.0.0  images.test/twin:1.0.0"]


def test_diff_notices_a_change_under_the_same_version(diff):
    new = copy.deepcopy(SHOP)
    new[3]["component"]["resources"][0]["digest"]["value"] = "ff"
    new[1]["component"]["resources"][0]["access"]["imageReference"] = "mirror.test/nginx:1.0.0"

    assert diff(SHOP, new).stdout.splitlines() == [
        "~ x/base 1.0.0 (resources)",
        "    ~ alpine 3.21 (digest)  images.test/alpine:3.21",
        f"        digest sha256:{HEX} -> sha256:ff",
        "~ x/web 1.0.0 (resources)",
        "    ~ nginx 1.0.0 (access)  mirror.test/nginx:1.0.0",
        "        was at images.test/nginx:1.0.0",
    ]


def test_diff_ignores_how_a_descriptor_was_stored_but_not_the_type_of_a_value(diff):
    contexts = [{"type": "OCIRegistry", "baseUrl": "mirror.test"}]
    assert (
        diff(
            [component("x/a")], [component("x/a", sources=None, repositoryContexts=contexts)]
        ).stdout
        == ""
    )
    one, true = ([component("x/a", labels=labels(on=value))] for value in (1, True))
    assert diff(one, true).stdout == "~ x/a 1.0.0 (labels)\n"


def test_sample_overwrites_nothing(tmp_path):
    (tmp_path / "mine.tgz").write_text("mine")

    assert "exists already" in cli("sample", tmp_path / "mine.tgz", code=2).stderr
    assert (tmp_path / "mine.tgz").read_text() == "mine"
