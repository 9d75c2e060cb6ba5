"""The output of `plan`. It never shows a value of a Secret."""

import difflib
from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from discovery_controller.cli.plan.planning import Plan
from discovery_controller.cli.terminal import Paint
from discovery_controller.formats.yaml.documents import dump_yaml
from discovery_controller.lifecycle.identity import SECRET
from discovery_controller.lifecycle.preview import Step, content_of
from discovery_controller.runtime import Json

_COLOURS = {"create": "green", "prune": "red", "delete": "red", "recreate": "red", "keep": None}
_DIFF_COLOURS = {"+": "green", "-": "red"}
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


class PlanView:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    def to_json(self) -> Json:
        plan = self.plan
        steps = [
            {"stage": step.stage, "action": step.action, **step.identity._asdict()}
            | ({"diff": "\n".join(diff)} if (diff := _diff(step)) else {})
            | ({"note": step.note} if step.note else {})
            for step in plan.steps
        ]
        return {
            "source": plan.source,
            "steps": steps,
            "warnings": plan.warnings,
            "problem": plan.problem or None,
            "blockers": plan.waiting_for,
        }

    def lines(self) -> Iterator[str]:
        paint = Paint()
        for stage, steps in groupby(self.plan.steps, key=lambda step: step.stage):
            yield paint(stage, bold=True)
            for step in steps:
                action = paint(f"{step.action:8}", fg=_COLOURS.get(step.action, "yellow"))
                yield f"  {action}  {paint(step.identity)}" + paint(
                    step.note and f"  ({step.note})"
                )
                for line in _diff(step):
                    yield f"      {paint(line, fg=_DIFF_COLOURS.get(line[0]))}"
        yield from (paint(f"warning: {text}", fg="yellow") for text in self.plan.warnings)

    def totals(self) -> str:
        counts = Counter(step.action for step in self.plan.steps)
        listed = ", ".join(f"{count} to {action}" for action, count in counts.items())
        return listed or "nothing to do"


def _diff(step: Step) -> list[str]:
    # An object that was read only to be deleted has no content.
    if (
        step.before is None
        or step.after is None
        or step.before.keys() <= {"apiVersion", "kind", "metadata"}
    ):
        return []
    before, after = content_of(step.before), content_of(step.after)
    if step.identity.type == SECRET:
        before, after = _masked(before, after, "old"), _masked(after, before, "new")
    old, new = dump_yaml(before).splitlines(), dump_yaml(after).splitlines()
    return list(difflib.unified_diff(old, new, n=2, lineterm=""))[2:]


def _masked(secret: Json, other: Json, age: str) -> Json:
    theirs = other.get("data") or {}
    data = {
        k: "***" if theirs.get(k) == v else f"*** ({age})"
        for k, v in (secret.get("data") or {}).items()
    }
    metadata = dict(secret["metadata"])
    if _LAST_APPLIED in metadata.get("annotations", ()):
        metadata["annotations"] = metadata["annotations"] | {_LAST_APPLIED: "***"}
    return secret | {"metadata": metadata, "data": data}
