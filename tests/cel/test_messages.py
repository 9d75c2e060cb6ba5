import pytest

from tests.cel.running import failure, run


@pytest.mark.parametrize(
    ("source", "line", "column"),
    [
        ("1 +\n  * 2", 2, 3),
        ("true &&\r\n  'é😀' == absent", 2, 11),
        ("[1, 2", 1, 6),
        ("", 1, 1),
        ("// comment\n\nresource.access.absent.x", 3, 17),
        ("[1, 0].map(x,\n    4 / x)", 2, 7),
        ("labels.tags[7]", 1, 12),
        ("true && labels.tier", 1, 9),
        ("cel.bind(x, 1 / 0,\n x)", 1, 15),
        ("\n  lists.range(2000000)", 2, 9),
    ],
)
def test_an_error_gives_its_line_and_column(source, line, column):
    error = failure(source)
    assert (error.line, error.column) == (line, column)
    assert str(error).startswith(f"line {line}, column {column}: ")


def test_running_out_in_a_loop_points_at_the_loop():
    error = failure("true &&\n lists.range(999000).all(i, i >= 0)")
    assert "cost limit" in error.message
    assert error.line == 2


@pytest.mark.parametrize(
    ("source", "guarded", "value"),
    [
        ("size(component.sources)", "component.sources == null ? 0 : size(component.sources)", 0),
        ("component.sources.size()", "component.sources == null ? 0 : component.sources.size()", 0),
        ("'a' in labels.none", "labels.none == null ? false : 'a' in labels.none", False),
    ],
)
def test_a_call_on_null_shows_a_guard_that_works(source, guarded, value):
    assert "no such overload" in str(failure(source))
    assert str(failure(source)).endswith(f"guard it: {guarded}")
    assert run(guarded) == value


def test_a_macro_over_null_shows_a_guard():
    assert "component.sources == null ? [] : component.sources.map(...)" in str(
        failure("component.sources.map(s, s.name)")
    )


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ("identiy.name", "did you mean 'identity'?"),
        ("Labels.tier", "did you mean 'labels'?"),
        ("True", "did you mean 'true'?"),
        ("[1].map(item, itme)", "did you mean 'item'?"),
        ("zzz", "the variables here are component, components, identity, labels, resource"),
        ("'a'.startswith('a')", "did you mean 'startsWith'?"),
        ("[1].exist(x, true)", "did you mean 'exists'?"),
        ("math.gratest(1, 2)", "did you mean 'math.greatest'?"),
        ("abs(-1)", "did you mean 'math.abs'?"),
        ("resource.access.imageRefrence", "did you mean 'imageReference'?"),
        ("[1].all(true)", "all is written list.all(x, condition)"),
        ("'a'.charAt('b')", "there is string.charAt(int)"),
        ("labels.count + 1", "numbers read from JSON are doubles"),
        ("1 == 1.0", "convert one side"),
        ("labels.tier = 'gold'", "equality is =="),
        ("'abc", "not closed"),
        ("'a'.matches('\\d')", "raw string"),
        ("component.resources.name", "a list has no field 'name'"),
    ],
)
def test_a_slip_comes_with_advice(source, advice):
    assert advice in str(failure(source))


HUGE = "['a']" + ".map(s, s + s)" * 18 + "[0]"


@pytest.mark.parametrize(
    "source",
    [
        f"labels[{HUGE}]",
        f"int({HUGE})",
        f"timestamp({HUGE})",
        f"[{HUGE}].all(x, dyn(x))",
        "'a'.matches('(" + "a" * 9000 + "')",
        "a" * 90_000,
        "1 '" + "a" * 90_000 + "'",
        "size(" + "1," * 2000 + "1)",
    ],
    ids=lambda source: source[:12],
)
def test_a_message_stays_short_whatever_it_quotes(source):
    assert len(str(failure(source))) < 400
