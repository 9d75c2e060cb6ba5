"""Adds the flags of `query` to a query. They only ever narrow it, or add columns to it."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from discovery_controller.api import Extract, Query, Selector
from discovery_controller.cli.terminal import InputError
from discovery_controller.pipeline.expressions.programs import reads_resource


def with_flags(query: Query, flags: Mapping[str, Any]) -> Query:
    types = [f"resource.type in {json.dumps(flags['types'], ensure_ascii=False)}"]
    return Query(
        reference_selector=_selector(query.reference_selector, "reference", flags),
        include_descendants=query.include_descendants or flags["include_descendants"],
        component_selector=_selector(query.component_selector, "component", flags),
        resource_selector=_selector(
            query.resource_selector, "resource", flags, types if flags["types"] else ()
        ),
        verify_graph=query.verify_graph or flags["verify_graph"] or None,
        extract=_extract(query.extract, flags["columns"], flags["per"]),
    )


def _selector(
    selector: Selector | None, stage: str, flags: Mapping[str, Any], guards: Sequence[str] = ()
) -> Selector:
    selector = selector or Selector()
    name_key = "componentName" if stage == "reference" else "name"
    identity = [pair for text in flags[stage] for pair in _identity_pairs(text, name_key)]
    if not all(text.strip() for text in flags[f"{stage}_where"]):
        raise InputError(f"--{stage}-where is empty")
    tests = list(filter(None, (selector.expression, *flags[f"{stage}_where"], *guards)))
    return Selector(
        match_identity=_add_pairs(selector.match_identity, f"--{stage}", identity),
        match_labels=_add_pairs(selector.match_labels, f"--{stage}-label", flags[f"{stage}_label"]),
        # A line break ends any comment at the end of an expression.
        expression=" && ".join(f"({test}\n)" for test in tests)
        if len(tests) > 1
        else "".join(tests),
    )


def _identity_pairs(text: str, name_key: str) -> list[str]:
    """Also accepts `NAME:VERSION`, which users paste from the output of other commands."""
    if "=" in text:
        return [text]
    name, colon, version = text.partition(":")
    return [f"{name_key}={name}", *([f"version={version}"] if colon else [])]


def _extract(extract: Extract | None, columns: Sequence[str], per: str | None) -> Extract | None:
    if not columns:
        if per is not None:
            raise InputError("--per says what the records of --column stand for, so it needs one")
        return extract
    fields = None
    if extract is not None:
        if extract.expression is not None:
            raise InputError("--column cannot add to the file's extract.expression")
        in_file = "component" if extract.by_resources is None else "resource"
        if per not in (None, in_file):
            raise InputError(f"--per {per} contradicts the file, which extracts per {in_file}")
        per, fields = in_file, extract.by_resources or extract.by_components
    fields = _add_pairs(fields, "--column", columns)
    if per == "resource" or (per is None and any(map(reads_resource, fields.values()))):
        return Extract(by_resources=fields)
    return Extract(by_components=fields)


def _add_pairs(pairs: Mapping[str, str] | None, flag: str, texts: Iterable[str]) -> dict[str, str]:
    merged = dict(pairs or {})
    for text in texts:
        key, equals, value = text.partition("=")
        key = key.strip()
        if not equals or not key:
            raise InputError(f'{flag} takes a name, "=" and a value, not "{text}"')
        if merged.setdefault(key, value) != value:
            either = "" if flag == "--column" else "; for either of two values use an expression"
            raise InputError(f'{flag}: "{key}" is already "{merged[key]}"{either}')
    return merged
