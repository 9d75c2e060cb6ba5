"""Which versions a Component may take."""

from collections.abc import Callable

import re2

from discovery_controller.api import Component, ComponentSpec
from discovery_controller.ocm.semver import Constraint, SemverError, Version
from discovery_controller.runtime import TerminalError

CHECK_FAILED = "CheckVersionFailed"


def is_pinned(spec: ComponentSpec) -> bool:
    """Whether `semver` is one version, which is used as written with no listing or filter."""
    return Version.try_parse(spec.semver) is not None


def version_test(spec: ComponentSpec) -> Callable[[Version], bool]:
    try:
        constraint = Constraint.parse(spec.semver)
    except SemverError as error:
        raise TerminalError(CHECK_FAILED, f"semver: {error}") from error
    if not spec.semver_filter:
        return constraint.matches
    options = re2.Options()
    options.log_errors = False
    try:
        pattern = re2.compile(spec.semver_filter, options)
    except re2.error as error:
        cause = error.args[0]
        cause = cause.decode(errors="replace") if isinstance(cause, bytes) else cause
        raise TerminalError(CHECK_FAILED, f"semverFilter is not valid RE2: {cause}") from error
    return lambda version: constraint.matches(version) and bool(pattern.search(version.text))


def no_match_message(spec: ComponentSpec) -> str:
    also = f" and the filter {spec.semver_filter!r}" if spec.semver_filter else ""
    return f"no version of {spec.component} matches {spec.semver!r}{also}"


def downgrade_refusal(component: Component, candidate: str) -> str | None:
    """Why `candidate` may not replace the version in the status, if it may not."""
    spec, current = component.spec, component.status.component
    # Versions of different components say nothing about each other.
    if spec.downgrade_policy == "Allow" or current is None or current.component != spec.component:
        return None
    old, new = Version.try_parse(current.version), Version.try_parse(candidate)
    if old is None or new is None or new >= old:
        return None
    return (
        f"version {candidate} of {spec.component} is below {current.version}, which is in use: "
        "set downgradePolicy to Allow to downgrade"
    )
