"""Rules that say in which repository a component is looked for."""

import hashlib
from dataclasses import dataclass

import orjson

from discovery_controller.ocm.config.globs import (
    GlobAllowance,
    GlobError,
    Matcher,
    has_prefix,
    name_glob,
)
from discovery_controller.ocm.config.node import ConfigNode
from discovery_controller.ocm.errors import RepositorySpecError
from discovery_controller.ocm.repository_spec import CtfSpec, RepositorySpec, parse_repository_spec
from discovery_controller.ocm.semver import Constraint, SemverError, Version

MAX_RESOLVERS = 1000

_DEFAULT_PRIORITY = 10


@dataclass(frozen=True, slots=True)
class PatternResolver:
    repository: RepositorySpec
    pattern: str
    name_matches: Matcher
    constraint: Constraint | None

    def serves(self, name: str, version: str | None) -> bool:
        if not self.name_matches(name):
            return False
        if self.constraint is None:
            return True
        parsed = None if version is None else Version.try_parse(version)
        return parsed is not None and self.constraint.matches(parsed)


@dataclass(frozen=True, slots=True)
class FallbackResolver:
    repository: RepositorySpec
    prefix: str
    priority: int


@dataclass(frozen=True, slots=True)
class Resolvers:
    """At most one of the two tuples has entries, and each is in the order of trial."""

    patterns: tuple[PatternResolver, ...] = ()
    fallbacks: tuple[FallbackResolver, ...] = ()

    def repositories_for(
        self, base: RepositorySpec, name: str, version: str | None
    ) -> list[RepositorySpec]:
        for resolver in self.patterns:
            if resolver.serves(name, version):
                return [resolver.repository]
        others = (rule.repository for rule in self.fallbacks if has_prefix(name, rule.prefix))
        return list(dict.fromkeys((base, *others)))

    def fingerprint(self) -> str:
        # Statuses store this hash. If its input changes, every Discovery is resolved again.
        rules = [
            [[r.repository.to_json(), r.pattern, str(r.constraint or "")] for r in self.patterns],
            [[r.repository.to_json(), r.prefix] for r in self.fallbacks],
        ]
        return hashlib.sha256(orjson.dumps(rules)).hexdigest()


def parse_resolvers(
    patterns: list[ConfigNode], fallbacks: list[ConfigNode], *, allow_local_paths: bool
) -> Resolvers:
    if patterns and fallbacks:
        raise fallbacks[0].error(
            "is a resolver of ocm.config.ocm.software, which cannot be combined with those of "
            f"resolvers.config.ocm.software in {patterns[0].source}; keep one kind"
        )
    if len(nodes := patterns or fallbacks) > MAX_RESOLVERS:
        raise nodes[MAX_RESOLVERS].error(f"is past the limit of {MAX_RESOLVERS:,} resolvers")
    globs = GlobAllowance()
    unsorted = [_fallback(node, allow_local_paths) for node in fallbacks]
    return Resolvers(
        tuple(_pattern(node, globs, allow_local_paths) for node in patterns),
        tuple(sorted(unsorted, key=lambda resolver: -resolver.priority)),
    )


def _pattern(node: ConfigNode, globs: GlobAllowance, allow_local_paths: bool) -> PatternResolver:
    pattern, versions = node["componentNamePattern"], node["versionConstraint"]
    try:
        matcher = name_glob(globs.take(pattern.text()))
        constraint = Constraint.parse(versions.text()) if versions.text() else None
    except GlobError as error:
        raise pattern.error(str(error)) from None
    except SemverError:
        raise versions.error('is not a SemVer constraint such as ">=1.2.0 <2.0.0"') from None
    repository = _repository(node["repository"], allow_local_paths)
    return PatternResolver(repository, pattern.text(), matcher, constraint)


def _fallback(node: ConfigNode, allow_local_paths: bool) -> FallbackResolver:
    priority = node["priority"]
    return FallbackResolver(
        _repository(node["repository"], allow_local_paths),
        node["prefix"].text(),
        _DEFAULT_PRIORITY if priority.value is None else priority.integer(),
    )


def _repository(node: ConfigNode, allow_local_paths: bool) -> RepositorySpec:
    try:
        spec = parse_repository_spec(node.value)
    except RepositorySpecError as error:
        raise node.error(f"is invalid: {error}") from None
    if isinstance(spec, CtfSpec) and not allow_local_paths:
        raise node.error("is a path on the controller's disk, which needs --allow-local-paths")
    return spec
