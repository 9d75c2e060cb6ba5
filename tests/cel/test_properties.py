import contextlib
import json

from hypothesis import given, settings
from hypothesis import strategies as st

from discovery_controller import cel
from hack.oracle.expressions import generate
from tests.cel.running import BINDINGS, ENVIRONMENT, run

quick = settings(derandomize=True, max_examples=200, deadline=None, database=None)

TOKENS = [
    *"()[]{}.,?:!-+*/%<>`'\"\\\n ",
    *("||", "&&", "==", " in ", "'''", "r'", "b'", "//", "\\u", "\\x", "0x", "1", "1u", "1.5", "e"),
    *("true", "null", "labels", "has", "map", "x", "cel.bind", "math.least", "format", "\ud800"),
]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**53), 2**53) | st.text(max_size=4) | st.just(0.5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=3)
    ),
    max_leaves=8,
)


def compile_or_refuse(source):
    try:
        ENVIRONMENT.compile(source)
    except cel.CompileError as error:
        assert 1 <= error.line <= source.count("\n") + 1
        assert 1 <= error.column <= len(source.split("\n")[error.line - 1]) + 1
        str(error).encode()


@quick
@given(st.text(st.characters(exclude_categories=())))
def test_arbitrary_text_gives_only_compile_errors(source):
    compile_or_refuse(source)


@settings(quick, max_examples=600)
@given(st.lists(st.sampled_from(TOKENS), max_size=12).map("".join))
def test_arbitrary_tokens_give_only_compile_errors(source):
    compile_or_refuse(source)


@quick
@given(st.text())
def test_a_quoted_string_reads_back_as_itself(text):
    quoted = cel.Environment({"s": cel.STRING}).compile("strings.quote(s)").evaluate({"s": text})
    assert run(quoted) == text


@settings(quick, max_examples=100)
@given(JSON)
def test_json_is_an_expression_equal_to_its_binding_and_comes_back_unchanged(document):
    source = f"[x, x == {json.dumps(document, ensure_ascii=False)}]"
    program = cel.Environment({"x": cel.DYN}).compile(source)
    assert repr(program.evaluate_json({"x": cel.from_json(document)})) == repr([document, True])


def test_generated_expressions_raise_only_cel_errors_even_unchecked():
    results = 0
    for source in generate(seed=7, count=1000):
        for checked in (True, False):
            with contextlib.suppress(cel.CelError):
                json.dumps(ENVIRONMENT.compile(source, checked=checked).evaluate_json(BINDINGS))
                results += 1
    assert results > 700
