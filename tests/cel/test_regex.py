import random

import re2

from discovery_controller.cel import STRING, Environment

PARTS = [
    *"ab\N{LATIN SMALL LETTER E WITH ACUTE}.^$|*+?",
    *[r"\b", r"\B", r"\A", r"\z", r"\d", r"\n", "(?i)", "(?m)", "(?s)", "[^a]", "{0,3}", "(a|b)"],
]


def test_short_and_long_texts_get_the_answer_of_a_plain_search():
    program = Environment({"text": STRING, "pattern": STRING}).compile("text.matches(pattern)")
    options = re2.Options()
    options.log_errors = False
    draw, answers = random.Random(1), set()
    for _ in range(1000):
        pattern = "".join(draw.choices(PARTS, k=draw.randint(0, 6)))
        try:
            plain = re2.compile(pattern.encode(), options)
        except re2.error:
            continue
        for length in (0, 1, 3, 6, 1500):
            text = "".join(draw.choices("abA\N{LATIN SMALL LETTER E WITH ACUTE} \n1", k=length))
            answer = program.evaluate({"text": text, "pattern": pattern})
            assert answer == (plain.search(text.encode()) is not None), (pattern, text)
            answers.add(answer)
    assert answers == {True, False}
