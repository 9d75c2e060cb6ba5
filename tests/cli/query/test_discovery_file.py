import json

import pytest
import yaml

from tests.cli.running import cli, discovery, store
from tests.ocm.scripted_registry import component
from tests.pipeline.catalogs import labels

FILE = """\
apiVersion: delivery.ocm.software/v1alpha1
kind: Discovery
metadata:
  name: cafés
spec:
  componentRef:
    name: root
  componentSelector:
    matchLabels:
      area: café
  extract:
    byComponents:
      name: |
        component
          .name
"""
OTHER = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: other}\n"
ANSWER = "name\nx/cafe\n"


@pytest.fixture
def ask(tmp_path):
    documents = [
        component("x/a", references=["x/cafe"]),
        component("x/cafe", labels=labels(area="café")),
    ]
    ref = store(tmp_path / "catalog", documents)

    def ask(content, *flags, code=0, stdin=False):
        data = content.encode() if isinstance(content, str) else content
        path = tmp_path / "d.yaml"
        path.write_bytes(data)
        file = "-" if stdin else path
        result = cli("query", ref, "-f", file, "-o", "csv", *flags, code=code, input=data)
        return result.stderr.removeprefix(f"Error: {tmp_path}/").strip() if code else result.stdout

    return ask


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_any_encoding_and_line_end_gives_the_same_answer(ask, encoding, line_end):
    data = FILE.replace("\n", line_end).encode(encoding)

    assert ask(data) == ask(data, stdin=True) == ANSWER


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(yaml.safe_load(FILE), indent="\t"),
        json.dumps([yaml.safe_load(OTHER), yaml.safe_load(FILE)]),
        yaml.dump({"apiVersion": "v1", "kind": "List", "items": [yaml.safe_load(FILE)]}),
        f"---\n{OTHER}---\n# nothing\n---\n{FILE}---\n{OTHER}",
        f"apiVersion: example.org/v1\nkind: Discovery\nspec: {{other: 1}}\n---\n{FILE}",
        FILE[FILE.index("spec:") :],
        FILE + "  suspend: true\nstatus:\n  extracted: [{name: stale}]\n",
    ],
    ids=["json", "array", "list", "among others", "another group's", "spec alone", "with status"],
)
def test_the_discovery_is_found_however_it_is_wrapped(ask, text):
    assert ask(text) == ANSWER


def test_name_picks_one_of_several(ask):
    everything = discovery({"extract": {"byComponents": {"name": "component.name"}}}, "all")
    everything["metadata"]["namespace"] = "team"
    text = f"{FILE}---\n{json.dumps(everything)}"

    assert ask(text, "--name", "cafés") == ANSWER
    assert ask(text, "--name", "all") == ask(text, "--name", "team/all") == "name\nx/a\nx/cafe\n"
    assert "--name from cafés (line 1), team/all (line 17)" in ask(text, code=2)
    assert 'no Discovery is named "al"' in ask(text, "--name", "al", code=2)


@pytest.mark.parametrize(
    ("right", "wrong", "line", "problem"),
    [
        ("componentSelector", "componentSelecter", 8, 'in spec; did you mean "componentSelector"?'),
        ("componentSelector", "component_selector", 8, 'did you mean "componentSelector"?'),
        ("matchLabels", "matchlabels", 9, 'in spec.componentSelector; did you mean "matchLabels"?'),
        ("matchLabels", "zzz", 9, "the fields there are matchIdentity, matchLabels, expression"),
        ("byComponents", "byComponent", 12, 'did you mean "byComponents"?'),
        ("spec:", "specs:", 5, 'did you mean "spec"?'),
        ("kind: Discovery", "kind: Discovry", 2, 'did you mean "Discovery"?'),
        ("v1alpha1", "v1", 1, "has apiVersion delivery.ocm.software/v1alpha1"),
        ("  extract:", "extract:", 11, "it belongs directly under spec"),
        ("spec:\n", "", 7, '"componentSelector" belongs under spec'),
        ("    matchLabels:", "  matchLabels:", 9, 'unknown field "matchLabels" in spec'),
        (
            "      area: café\n",
            "      area: café\n  componentSelector: {}\n",
            11,
            "is written twice",
        ),
        ("area: café", "area: 2", 10, "matchLabels.area must be a string; put it in quotes"),
        ("area: café", "- area: café", 9, "matchLabels must be a mapping"),
        ("  extract:", "  includeDescendants: 'no'\n  extract:", 11, "must be true or false"),
        ("  extract:", "  extract:\n    expression: '[]'", 11, "exactly one of"),
        ("area: café", "area: a ? b : c", 10, 'quote text that has ": " in it'),
        ("    matchLabels:", "    expression: !has(labels.a)\n    matchLabels:", 9, "for a tag"),
        ("    matchLabels:", "    expression: ! has(labels.a)\n    matchLabels:", 9, "for a tag"),
        ("    matchLabels:", "    expression: !!has(labels.a)\n    matchLabels:", 9, "for a tag"),
        ("  extract:", "---\n  extract:", 12, '"extract" is in a document of its own'),
        (".name\n", ".name\n---\nkind: Discovry\n", 17, 'did you mean "Discovery"?'),
        ("    name: root", "\tname: root", 7, "indent with spaces"),
    ],
)
def test_a_mistake_is_reported_with_file_line_and_remedy(ask, right, wrong, line, problem):
    message = ask(FILE.replace(right, wrong), code=2)

    assert message.startswith(f"d.yaml:{line}: ")
    assert problem in message


def test_standard_tags_and_the_other_kinds_of_the_group_are_no_mistake(ask):
    group = "apiVersion: delivery.ocm.software/v1alpha1"
    kinds = ("Repository", "Component", "Resource", "Deployer", "Replication")
    others = "".join(f"---\n{group}\nkind: {kind}\nspec: {{a: !Ref b}}\n" for kind in kinds)

    assert ask(FILE.replace("area: café", "area: !!str café") + others) == ANSWER


def test_lines_count_from_the_top_of_the_file_also_in_json(ask):
    wrong = FILE.replace("matchLabels", "matchLables")

    assert ask(f"{OTHER}---\n{wrong}", code=2).startswith("d.yaml:13: ")
    assert ask(json.dumps(yaml.safe_load(wrong), indent=2), code=2).startswith("d.yaml:12: ")
    assert ask(wrong, code=2, stdin=True).startswith("Error: <stdin>:9: ")


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("", "no document with kind: Discovery"),
        (OTHER, "no document with kind: Discovery, only ConfigMap"),
        ("just words", "no document with kind: Discovery"),
        ("kind: Discovery\n", "has no spec"),
        ("kind: Discovery\nspec: [1]\n", "spec must be a mapping"),
        (FILE + OTHER, "kind is written twice"),
        (FILE.encode("cp1252"), "save the file as UTF-8"),
        (b"#" * (16 * 2**20 + 1), "limit of 16 MiB"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_file_with_no_usable_discovery_is_refused(ask, content, problem):
    assert problem in ask(content, code=2)
