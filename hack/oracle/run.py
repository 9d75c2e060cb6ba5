"""Compares our CEL with cel-go, and our SemVer with Masterminds/semver. Exits 1 on a difference."""

import argparse
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from discovery_controller.cel import COST_LIMIT
from hack.oracle import catalog, expressions, large_forms, versions
from hack.oracle.answers import Answer, Runner, semver_answer
from hack.oracle.large_queries import EXCEPTIONS, LARGE_QUERIES
from hack.oracle.peer import Peer

_SHOWN = 25
# cel-go crashes on bytes as a map key, and cannot plan a macro whose variable holds a type.
_GO_FAULTS = ("internal error: runtime error: hash of", "reference to undefined type")


def report(
    title: str, questions: Sequence[object], theirs: list[Answer], ours: list[Answer]
) -> bool:
    rows = zip(questions, theirs, ours, strict=True)
    differences = sorted(
        (row for row in rows if row[1] != row[2]), key=lambda row: len(str(row[0]))
    )
    outcomes = Counter(answer.outcome for answer in theirs).most_common()
    spread = ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes)
    print(f"{title}: {len(questions) - len(differences):,} of {len(questions):,} agree ({spread})")
    for question, their, our in differences[:_SHOWN]:
        print(f"  {question}")
        for side, answer in (("Go", their), ("ours", our)):
            print(f"    {side}: {answer.outcome} {answer.message or answer.value}"[:200])
    return not differences


def compare_expressions(peer: Peer, seed: int, count: int) -> bool:
    candidates, bindings = expressions.generate(seed, count * 101 // 100), catalog.small_bindings()
    questions: list[str] = []
    theirs: list[Answer] = []
    for question, answer in zip(candidates, peer.evaluate(candidates, bindings), strict=True):
        if len(questions) == count:
            break
        if answer.message.startswith(_GO_FAULTS):
            print(f"Not compared, as cel-go has no answer ({answer.message}): {question[:60]}")
        else:
            questions.append(question)
            theirs.append(answer)
    ours = list(map(Runner(bindings).evaluate, questions))
    return report("Expressions", questions, theirs, ours)


def compare_versions(peer: Peer, seed: int, count: int) -> bool:
    questions = versions.generate(seed, count)
    return report("Versions", questions, peer.ask(questions), list(map(semver_answer, questions)))


def compare_large_queries(peer: Peer) -> bool:
    questions, bindings = list(LARGE_QUERIES), catalog.large_bindings()
    theirs = peer.evaluate(questions, bindings)
    ours = list(map(Runner(bindings).evaluate, questions))
    agreed = report("Queries over 1,000 descriptors", questions, theirs, ours)
    print(f"  {'cel-go':>9} {'ours':>9}  units")
    for question, their, our in zip(questions, theirs, ours, strict=True):
        print(f"  {their.cost:9,} {our.cost:9,}  ...{question[-70:]}")
        if their.cost != LARGE_QUERIES[question] or their.cost > COST_LIMIT / 2:
            print(
                f"    recorded as {LARGE_QUERIES[question]:,}, which must be within half the limit"
            )
            agreed = False
    return agreed


def check_exceptions(peer: Peer) -> bool:
    costs = [answer.cost for answer in peer.evaluate(EXCEPTIONS, catalog.large_bindings())]
    as_recorded = costs == list(EXCEPTIONS.values())
    print(f"Exceptions: cel-go's costs are {'as recorded' if as_recorded else costs}")
    return as_recorded


def compare_generated_queries(peer: Peer, seed: int, count: int) -> bool:
    candidates, bindings = large_forms.generate(seed, count), catalog.large_bindings()
    answers = dict(zip(candidates, peer.evaluate(candidates, bindings), strict=True))
    questions = [each for each in answers if answers[each].cost <= COST_LIMIT / 2]
    ours = list(map(Runner(bindings).evaluate, questions))
    title = "Generated queries within half of cel-go's limit"
    agreed = report(title, questions, [answers[each] for each in questions], ours)
    print(f"  the dearest takes {max((our.cost for our in ours), default=0):,} units here")
    return agreed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=20_000, help="expressions, and versions")
    parser.add_argument("--queries", type=int, default=20, help="over 1,000 descriptors")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        peer = Peer(Path(directory))
        results = [
            compare_expressions(peer, options.seed, options.count),
            compare_versions(peer, options.seed, options.count),
            compare_large_queries(peer),
            check_exceptions(peer),
            compare_generated_queries(peer, options.seed, options.queries),
        ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
