import json

import orjson
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from discovery_controller.formats.errors import FormatError, LimitError
from discovery_controller.formats.yaml.documents import dump_yaml, load_documents, load_yaml
from tests.formats.mutations import SAVED_AS, damaged_bytes

# The expected values are those of sigs.k8s.io/yaml 1.6.0.
GO_READINGS = {
    "[y, Y, yes, on, TRUE, n, No, OFF, tRUE, 'y']": [*[True] * 5, *[False] * 3, "tRUE", "y"],
    "[~, null, Null, nULL, '']": [None, None, None, "nULL", ""],
    "[2024-01-02, 2024-01-02T03:04:05Z, =]": ["2024-01-02", "2024-01-02T03:04:05Z", "="],
    "[010, 0o10, 08, 0x1F, -0b11, 1_000, +1, 0x, 1:30]": [8, 8, 8, 31, -3, 1000, 1, "0x", "1:30"],
    "[1.10, 1.0, 1e3, 1e-7, .5, 5., 1.2.3, 1e999]": [1.1, 1, 1000, 1e-7, 0.5, 5, "1.2.3", "1e999"],
    "[18446744073709551615, 18446744073709551616]": [2**64 - 1, 2.0**64],
    "[1.2345678901234567e18, 0xFFFFFFFFFFFFFFFFF]": [1234567890123456800, "0xFFFFFFFFFFFFFFFFF"],
    "{1: a, no: b, 010: c, 1.50: d, 1e7: e}": {
        "1": "a",
        "false": "b",
        "8": "c",
        "1.5": "d",
        "1e+07": "e",
    },
    "{k: 1, k: 2}": {"k": 2},
    "[!!str 1, !!int '2', !!float 3, !!binary aGk=, !own 4, ! 5]": ["1", 2, 3, "hi", "4", "5"],
    "{<<: {a: 1, b: 1}, b: 2}": {"a": 1, "b": 2},
    "{a: 1, <<: {a: 2}}": {"a": 2},
    "{<<: [{a: 1}, {a: 2, b: 2}]}": {"a": 1, "b": 2},
    "{!!merge <<: {a: 1}}": {"a": 1},
    "{'<<': {a: 1}, b: <<, c: {<<: {d: 1}}}": {"<<": {"a": 1}, "b": "<<", "c": {"d": 1}},
    "[&x [&x 1, *x], *x]": [[1, 1], 1],
}


@pytest.mark.parametrize("text", GO_READINGS)
def test_scalars_keys_and_merges_are_read_as_go_reads_them(text):
    assert repr(load_yaml(text)) == repr(GO_READINGS[text])


@pytest.mark.parametrize(
    ("text", "line", "problem"),
    [
        ("a: 1\nb: .nan", 2, "no infinity or NaN"),
        ("a: 1\n~: 2", 2, "key is empty or null"),
        ("a: {{ template }}", 1, "key is a list or a mapping"),
        ("a: 1\nb: *hunter2", 2, "quote a value that begins with '\\*'"),
        ("a: &hunter2 [*hunter2]", 1, "no finished anchor"),
        ("a: &x 1\n---\nb: *x", 3, "no finished anchor"),
        ("<<: hunter2", 1, "merge key"),
        ("a: !!int hunter2", 1, "does not fit its tag"),
        ("a:\n\tb: hunter2", 2, "spaces, not tabs"),
        ("```yaml\na: hunter2\n```", 1, "Markdown code fence"),
        ("a:\xa0hunter2\nb: 1", 2, "no-break space"),
        ('// hunter2\n{"a": 1}', 2, "does not begin a comment"),
        ("a: 'hunter2\nb: 1\n", 3, "begins on line 1"),
        ("é: é\nb: hunter2\x01", 2, "control characters"),
        ('{\n\t"a": "hunter2"\n\t"b": 1}', 3, "invalid JSON"),
        ("a: 1\n---\nb: hunter2", 3, "a second document"),
        ("a: 1\nb: hunter2 é".encode("cp1252"), 2, "not valid UTF-8"),
    ],
)
def test_an_error_gives_the_line_and_the_cause_but_none_of_the_text(text, line, problem):
    with pytest.raises(FormatError, match=problem) as caught:
        load_yaml(text)
    assert caught.value.line == line
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize(
    "text", ["name: Zoë\nnote: |\n  a\n  b\n", '{"name": "Zoë",\n"note": "a\\nb\\n"}']
)
def test_a_file_reads_the_same_however_it_was_saved(text, saved_as):
    assert load_yaml(SAVED_AS[saved_as](text)) == {"name": "Zoë", "note": "a\nb\n"}


def test_files_joined_with_their_byte_order_marks_are_read():
    joined = "\ufeffa: 1\n---\n\ufeffb: 2\n\ufeff---\nc: 3\n".encode()
    assert [d.value for d in load_documents(joined)] == [{"a": 1}, {"b": 2}, {"c": 3}]


@pytest.mark.parametrize("text", ["", "\n", "# only a comment\n", "---\n---\n"])
def test_an_empty_file_is_none(text):
    assert load_yaml(text) is None


def test_documents_know_their_number_and_the_lines_of_their_keys():
    first, second = load_documents("a: 1\n---\n---\n# note\nspec:\n  ports:\n  - 1\n  - name: x\n")
    assert (first.number, first.line, second.number, second.line) == (1, 1, 2, 5)
    assert second.line_of(("spec", "ports")) == 6
    assert second.line_of(("spec", "ports", 1, "name")) == 8
    assert second.line_of(("spec", "ports", 7)) == 6
    assert load_documents('\n{"a": {\n"b": 1}}')[0].line_of(("a", "b")) == 3


def test_repeated_keys_can_be_listed():
    (document,) = load_documents(
        "a:\n- b: 1\n  b: 2\nc: {<<: {d: 1}, <<: {e: 1}, d: 2}\nf: 1\nf: 2\n"
    )
    assert document.repeated_keys() == [(("a", 0, "b"), 3), (("f",), 6)]
    assert load_documents('{"a": 1,\n"a": 2}')[0].repeated_keys() == [(("a",), 2)]


def test_a_stream_of_json_objects_is_several_documents():
    documents = load_documents('{"a": 1.0}\n{\n"b": "é"}\n{"c": []}\n')
    assert [(d.value, d.line) for d in documents] == [
        ({"a": 1}, 1),
        ({"b": "é"}, 2),
        ({"c": []}, 4),
    ]


def test_json_documents_may_be_separated_as_yaml_ones_are():
    assert [d.value for d in load_documents('{"a": 1}\n---\n{"b": 2,}')] == [{"a": 1}, {"b": 2}]


def test_json_keeps_escaped_surrogate_pairs():
    assert load_yaml('{"a": "\\ud83d\\ude00"}') == {"a": "😀"}


def test_an_alias_is_a_copy():
    first, second = load_yaml("[&x {a: [1]}, *x]")
    first["a"].append(2)
    assert second == {"a": [1]}


NESTINGS = {
    "json-lists": lambda depth: "[" * depth + "]" * depth,
    "json-objects": lambda depth: '{"a":' * depth + "1" + "}" * depth,
    "json-stream": lambda depth: "{}" + '{"a":' * depth + "1" + "}" * depth,
    "flow": lambda depth: "{a: " * depth + "1" + "}" * depth,
    "block": lambda depth: "- " * depth + "1",
    "alias": lambda depth: f"- &x {'[' * 100}{']' * 100}\n" + "- " * (depth - 100) + "*x",
}


@pytest.mark.parametrize("style", NESTINGS)
def test_nesting_is_limited_to_200(style):
    assert load_documents(NESTINGS[style](200))
    for depth in (201, 300_000):
        with pytest.raises(LimitError, match="limit of 200 levels"):
            load_documents(NESTINGS[style](depth))


def laughs(leaf, levels):
    lines = [f"- &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, levels)]
    return "\n".join([f"- &a0 {leaf}", *lines])


def test_alias_expansion_is_limited_in_values_and_in_text():
    assert len(load_yaml(laughs("x", 4))[-1]) == 9
    with pytest.raises(LimitError, match="400,000 values"):
        load_yaml(laughs("[]", 30))
    with pytest.raises(LimitError, match="16 MiB"):
        load_yaml(laughs("x" * 100_000, 5))


def test_documents_share_one_allowance_for_aliases():
    document = laughs("x" * 10_000, 4)
    assert load_documents(document)
    with pytest.raises(LimitError, match="aliases expand"):
        load_documents("\n---\n".join([document] * 3))


@pytest.mark.parametrize(
    "text", ['[[ ], {"a": 1}, "[,{\\"["]', "- []\n- {a: 1}\n- '[,['", "{}" * 5, "--- 1\n" * 5]
)
def test_values_are_counted_but_not_keys_or_what_is_inside_strings(text):
    assert load_documents(text, max_values=5)
    with pytest.raises(LimitError, match="more values than the limit of 4"):
        load_documents(text, max_values=4)


@pytest.mark.parametrize("start", ["", "a: "])
def test_endless_nesting_is_named_as_nesting(start):
    with pytest.raises(LimitError, match="limit of 200 levels"):
        load_yaml(start + "[" * 100_000, max_values=1000)


def test_tag_directives_are_limited():
    assert load_yaml("%TAG !k! tag:yaml.org,2002:\n---\n!k!str 1") == "1"
    for directives in (
        "".join(f"%TAG !t{n}! x\n" for n in range(101)),
        f"%TAG ! {'x' * 2000}\n",
    ):
        with pytest.raises(LimitError, match="%TAG"):
            load_yaml(directives + "---\na")


CHARACTERS = "ay01.-_e:#'\"\\{[*&!%| \t\r\n\0\x7f\x85\u2028\ufeffé😀"
TEXTS = st.lists(st.sampled_from(CHARACTERS), max_size=8).map("".join) | st.sampled_from(
    [
        "y",
        "N",
        "1e3",
        "08",
        "0o7",
        "1_0",
        "1:30",
        "<<",
        "=",
        "~",
        "2024-01-02",
        "a\n b\n\n",
        "\n\ufeff",
    ]
)
VALUES = st.recursive(
    TEXTS | st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats(-1e15, 1e15),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(TEXTS, inner, max_size=4),
    max_leaves=10,
)


@settings(derandomize=True, max_examples=120, deadline=None, database=None)
@given(VALUES)
def test_what_is_written_reads_back_the_same_as_yaml_and_as_json(value):
    text = dump_yaml([value])
    assert load_yaml(text) == yaml.load(text, yaml.CSafeLoader) == [value]
    assert repr(load_yaml(text)) == repr(load_yaml(json.dumps([value])))


def test_written_yaml_keeps_key_order_and_uses_no_aliases():
    shared = {"z": "Zoë"}
    assert dump_yaml({"b": shared, "a": shared}) == "b:\n  z: Zoë\na:\n  z: Zoë\n"


@pytest.mark.parametrize(
    "sample",
    [
        b"a: &a {b: [1, 2.5, y], c: 'd'}\ne:\n  <<: *a\n  f: |\n    text\n"
        b'---\n- !!str "\\u00e9"\n',
        b'{"a": [1, 2.5e3, true, null], "b": {"c": "\\u00e9"}}\n{"d": []}',
    ],
)
def test_damaged_files_give_json_values_or_a_format_error(sample):
    refused = 0
    for data in damaged_bytes(sample, 2000):
        try:
            documents = load_documents(data)
        except FormatError:
            refused += 1
            continue
        for document in documents:
            assert orjson.loads(orjson.dumps(document.value)) == document.value
            assert document.line_of(("a", "b")) >= document.line
    assert 0 < refused < 2000
