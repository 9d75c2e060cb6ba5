"""Declares a controller: the kind it reconciles, what wakes it, and the rights it needs."""

import inspect
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, Final, Generic, Literal, Self, TypeVar, cast

from discovery_controller.runtime.cache.cluster import Cluster
from discovery_controller.runtime.cache.reader import Cache
from discovery_controller.runtime.cache.store import Index, Projection
from discovery_controller.runtime.controller.backoff import Backoff
from discovery_controller.runtime.controller.conditions import Report, report_kstatus
from discovery_controller.runtime.controller.context import Context
from discovery_controller.runtime.controller.predicates import Change, Predicate
from discovery_controller.runtime.controller.result import Result
from discovery_controller.runtime.controller.trigger import Trigger
from discovery_controller.runtime.errors import (
    ConfigurationError,
    ReconcileError,
    require_timedelta,
)
from discovery_controller.runtime.objects.rbac import READ_VERBS, Permission
from discovery_controller.runtime.objects.resource import (
    AnyStatusT,
    Key,
    Object,
    ObjectT,
    Resource,
    ResourceType,
    Status,
    model_of_field,
    resource_type_of,
)

WatchedT = TypeVar("WatchedT", bound=Object)
HookT = TypeVar("HookT")
Reconcile = Callable[[ObjectT, Context[AnyStatusT]], Awaitable[Result]]
OutcomeHook = Callable[[ObjectT, Context[AnyStatusT], Result | ReconcileError], None]
ErrorPolicy = Callable[[ObjectT, Context[AnyStatusT], ReconcileError], ReconcileError]
Background = Callable[[ObjectT, Context[AnyStatusT]], Awaitable[None]]
When = Predicate[ObjectT] | Sequence[Predicate[ObjectT]]

_WHOLE = Projection()
_DEFAULT_BACKOFF = Backoff()
_UNSAID: Any = object()

ALL: Final = "all"
"""As the `enqueue` of a watch: every object that the controller reconciles."""


@dataclass(frozen=True, slots=True)
class Watch:
    kind: type[Object]
    predicates: tuple[Predicate[Any], ...]
    projection: Projection
    label_selector: str | None = None
    enqueue: Index[Any] | Callable[..., Iterable[Key]] | Literal["owner", "all"] | None = None
    sharded: bool = False
    cancel_when: Predicate[Any] | None = None
    field_selector: str | None = None
    cluster: Cluster | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Controller:
    """A finished declaration, to hand to a Manager. Start one with `Controller.for_`."""

    name: str
    _primary: Watch
    _watches: tuple[Watch, ...]
    _indexes: tuple[Index[Any], ...]
    _triggers: tuple[Trigger, ...]
    _permissions: tuple[Permission, ...]
    _reconcile: Reconcile[Any, Any]
    _finalizer: tuple[str, Reconcile[Any, Any]] | None
    _on_gone: Callable[[Key], None] | None
    _on_change: tuple[Callable[[Change[Any]], None], ...]
    _on_outcome: tuple[OutcomeHook[Any, Any], ...]
    _on_error: ErrorPolicy[Any, Any] | None
    _reasons: tuple[str, ...]
    _workers: int
    _backoff: Backoff
    _timeout: timedelta | None
    _report: Report[Any] | None
    _include_terminating: bool
    _writes_status: bool
    _background: tuple[tuple[Background[Any, Any], timedelta | None], ...]
    """Timers with their intervals, and daemons."""

    @staticmethod
    def for_(
        kind: type[ObjectT],
        *,
        when: When[ObjectT] = (),
        name: str | None = None,
        projection: Projection = _WHOLE,
        label_selector: str | None = None,
        sharded: bool = True,
        field_selector: str | None = None,
    ) -> "Builder[ObjectT]":
        """Reconcile objects of `kind` on each change that passes `when` (default: all).

        `name` labels logs and metrics; the default is the kind in lower case. The manager's
        label selector applies to this watch only, on top of `label_selector`, unless `sharded`
        is false.
        """
        name = name or resource_type_of(kind).kind.lower()
        watch = Watch(kind, _all_of(when), projection, label_selector, None, sharded)
        return Builder(name, replace(watch, field_selector=field_selector))

    def permissions(self) -> list[Permission]:
        """The rights that this controller needs."""
        return list(self._permissions)


class Builder(Generic[ObjectT]):
    """Each call adds to the declaration and returns the builder; `build` ends it."""

    def __init__(self, name: str, primary: Watch) -> None:
        self._name = name
        self._primary = primary
        self._watches: list[Watch] = []
        self._indexes: list[Index[Any]] = []
        self._triggers: list[Trigger] = []
        self._permissions = [Permission.on(primary.kind, *READ_VERBS)]
        self._finalizer: tuple[str, Reconcile[Any, Any]] | None = None
        self._on_gone: Callable[[Key], None] | None = None
        self._on_change: list[Callable[[Change[Any]], None]] = []
        self._on_outcome: list[OutcomeHook[Any, Any]] = []
        self._on_error: ErrorPolicy[Any, Any] | None = None
        self._reasons: list[str] = []
        self._background: list[tuple[Background[Any, Any], timedelta | None]] = []
        self._asked_for_status = False

    def owns(
        self,
        kind: type[WatchedT],
        *,
        when: When[WatchedT] = (),
        projection: Projection = _WHOLE,
        label_selector: str | None = None,
    ) -> Self:
        """A change of such an object reconciles its controller owner. Grants writing the kind."""
        self.needs(kind, "create", "patch", "delete")
        # Clusters that enforce owner-reference permissions ask this for blockOwnerDeletion.
        self.needs(self._primary.kind, "update", subresource="finalizers")
        return self._watch(Watch(kind, _all_of(when), projection, label_selector, "owner"))

    def watches(
        self,
        kind: type[WatchedT],
        *,
        enqueue: Index[ObjectT]
        | Callable[[WatchedT], Iterable[Key]]
        | Callable[[WatchedT, Cache], Iterable[Key]]
        | Literal["all"],
        when: When[WatchedT] = (),
        projection: Projection = _WHOLE,
        label_selector: str | None = None,
        cancel_when: Predicate[WatchedT] | None = None,
        field_selector: str | None = None,
        cluster: Cluster | None = None,
    ) -> Self:
        """A change of such an object reconciles the keys that `enqueue` gives.

        A function is called with the old and the new object, and with the controller's cache if
        it has two parameters. `ALL` gives every object. An Index gives the objects that
        it files under the changed object's key. An update that passes `cancel_when` also cancels
        those keys' reconciles inside `ctx.waiting(cancel_on_change=True)`.
        """
        if isinstance(enqueue, Index):
            self.indexed(enqueue)
        return self._watch(
            Watch(
                kind,
                _all_of(when),
                projection,
                label_selector,
                enqueue,
                cancel_when=cancel_when,
                field_selector=field_selector,
                cluster=cluster,
            )
        )

    def reads(
        self,
        kind: type[Object],
        *,
        projection: Projection = _WHOLE,
        label_selector: str | None = None,
        field_selector: str | None = None,
        cluster: Cluster | None = None,
    ) -> Self:
        """Cache a kind for `ctx.cache` without being woken by it."""
        return self._watch(
            Watch(
                kind, (), projection, label_selector, field_selector=field_selector, cluster=cluster
            )
        )

    def every(self, interval: timedelta, probe: Background[ObjectT, AnyStatusT]) -> Self:
        """Call `probe(obj, ctx)` for each object, with this pause before each call.

        It gets the latest object, and what it changes in `ctx.status` is stored when it returns.
        It runs beside reconciles, so give it fields of its own.
        """
        require_timedelta("interval", interval)
        if interval <= timedelta(0):
            raise ConfigurationError(f"every needs a positive interval, not {interval}")
        _check_signature(probe)
        self._background.append((probe, interval))
        return self

    def daemon(self, follow: Background[ObjectT, AnyStatusT]) -> Self:
        """Run `follow(obj, ctx)` as a task for each object, while it lives and this replica leads.

        It starts after the first reconcile, starts anew with each generation and after a failure,
        and is cancelled before the finalizer's cleanup. `ctx.flush_status()` stores its status.
        """
        _check_signature(follow)
        self._background.append((follow, None))
        return self

    def writes_status(self) -> Self:
        """Ask for `ctx.status`, and the right to write it, although the kind is foreign."""
        self._asked_for_status = True
        return self

    def triggered_by(self, trigger: Trigger) -> Self:
        """Also reconcile the keys that `trigger` is fired with."""
        self._triggers.append(trigger)
        return self

    def indexed(self, index: Index[Any]) -> Self:
        """Keep an index for `ctx.cache.lookup`, over a kind that this controller watches."""
        self._indexes.append(index)
        return self

    def needs(
        self, kind: type[Object] | ResourceType, *verbs: str, subresource: str | None = None
    ) -> Self:
        """Declare a right that the reconciler's own calls need."""
        self._permissions.append(Permission.on(kind, *verbs, subresource=subresource))
        return self

    def finalize(self, name: str, cleanup: Reconcile[ObjectT, AnyStatusT]) -> Self:
        """Store the finalizer before the first reconcile, and run `cleanup` on deletion.

        The finalizer is removed when `cleanup` returns `Result.done()`.
        """
        if self._finalizer is not None:
            raise ConfigurationError(f"controller {self._name} can have only one finalizer")
        _check_signature(cleanup)
        self._finalizer = (name, cleanup)
        return self.needs(self._primary.kind, "patch")

    def on_gone(self, forget: Callable[[Key], None]) -> Self:
        """Call `forget` when a queued key has no object, to drop what is kept in memory for it."""
        self._on_gone = forget
        return self

    def on_change(self, hook: Callable[[Change[ObjectT]], None]) -> Self:
        """Call `hook` for each watch event of the reconciled kind, on standbys too.

        A reconcile sees only the latest state. This is for a state that may not last until then.
        """
        self._on_change.append(_synchronous(hook))
        return self

    def on_outcome(self, hook: OutcomeHook[ObjectT, AnyStatusT]) -> Self:
        """Call `hook(obj, ctx, outcome)` after each reconcile, once the status is stored.

        If the server refuses the status, the outcome is that failure. Hooks run in order.
        """
        self._on_outcome.append(_synchronous(hook))
        return self

    def on_error(self, policy: ErrorPolicy[ObjectT, AnyStatusT]) -> Self:
        """Call `policy(obj, ctx, error)` on each failure, before the status is written.

        It may change the status, and returns the error to report and to retry by.
        """
        self._on_error = _synchronous(policy)
        return self

    def reasons(self, *reasons: str) -> Self:
        """Start the count of these outcomes at zero, so that `increase()` sees the first."""
        self._reasons += reasons
        return self

    def build(
        self,
        reconcile: Reconcile[ObjectT, AnyStatusT],
        *,
        workers: int = 1,
        backoff: Backoff = _DEFAULT_BACKOFF,
        timeout: timedelta | None = None,
        report: Report[AnyStatusT] | None = _UNSAID,
        include_terminating: bool = False,
    ) -> Controller:
        """Finish the declaration.

        `report` turns each outcome into conditions; with None the status is wholly yours. The
        default is `report_kstatus` or, for a foreign kind, no report and no right to the status.
        `include_terminating` passes objects under deletion to `reconcile`, for controllers
        that handle their finalizers themselves.
        """
        if workers < 1:
            raise ConfigurationError(f"controller {self._name} needs at least one worker")
        _check_signature(reconcile)
        _check_model(self._primary.kind)
        require_timedelta("timeout", timeout)
        kind = self._primary.kind
        may_write = has_status(kind) and (report is not _UNSAID or not kind._foreign)
        may_write |= self._asked_for_status and model_of_field(kind, "status") is not None
        if report is _UNSAID:
            report = None if kind._foreign else cast("Report[Any]", report_kstatus)
        if report is report_kstatus and kind._foreign and not has_status(kind):
            raise ConfigurationError(
                f"the status of {kind.__name__} is no Status: pass a report of your own, with "
                "writes_status()"
            )
        if report and has_status(kind) and self._primary.projection.metadata_only:
            raise ConfigurationError(
                f"controller {self._name} caches no status to report in: pass report=None"
            )
        scopes: dict[object, object] = {}
        for watch in self._watches:
            # With two informers, a reconcile woken by one could read the other while it lags.
            scope = watch.projection, watch.label_selector, watch.field_selector
            if scopes.setdefault((watch.kind.resource_type, watch.cluster), scope) != scope:
                raise ConfigurationError(
                    f"controller {self._name} watches {watch.kind.__name__} in two ways: give "
                    "both the same label_selector and projection, and filter with `when`"
                )
        watched = {watch.kind.resource_type for watch in (self._primary, *self._watches)}
        for index in self._indexes:
            if index.kind.resource_type not in watched:
                raise ConfigurationError(
                    f"controller {self._name} indexes {index.kind.__name__} but does not watch it"
                )
        permissions = list(self._permissions)
        if may_write:
            permissions.append(Permission.on(self._primary.kind, "patch", subresource="status"))
        return Controller(
            name=self._name,
            _primary=self._primary,
            _watches=tuple(self._watches),
            _indexes=tuple(self._indexes),
            _triggers=tuple(self._triggers),
            _permissions=tuple(permissions),
            _reconcile=reconcile,
            _finalizer=self._finalizer,
            _on_gone=self._on_gone,
            _on_change=tuple(self._on_change),
            _on_outcome=tuple(self._on_outcome),
            _on_error=self._on_error,
            _reasons=tuple(self._reasons),
            _workers=workers,
            _backoff=backoff,
            _timeout=timeout,
            _report=report,
            _include_terminating=include_terminating,
            _writes_status=(may_write or has_status(kind))
            and not self._primary.projection.metadata_only,
            _background=tuple(self._background),
        )

    def _watch(self, watch: Watch) -> Self:
        self._watches.append(watch)
        return self if watch.cluster else self.needs(watch.kind, *READ_VERBS)


def has_status(kind: type[Object]) -> bool:
    field = kind.model_fields.get("status")
    annotation = None if field is None else field.annotation
    return isinstance(annotation, type) and issubclass(annotation, Status)


def _check_signature(function: Callable[..., object]) -> None:
    try:
        inspect.signature(function, follow_wrapped=False).bind(None, None)
    except TypeError:
        name = getattr(function, "__name__", repr(function))
        raise ConfigurationError(f"{name} must take (obj, ctx)") from None


def _synchronous(hook: HookT) -> HookT:
    if inspect.iscoroutinefunction(hook):
        raise ConfigurationError(f"{hook!r} is never awaited: make it a plain `def`")
    return hook


def _check_model(kind: type[Object]) -> None:
    if not issubclass(kind, Resource):
        return
    status: Any = kind.model_fields["status"].annotation
    if isinstance(status, TypeVar):
        raise ConfigurationError(
            f"{kind.__name__} must derive from Resource[Spec, Status], or from Object with "
            "only the fields that it has"
        )
    for name, field in getattr(status, "model_fields", {}).items():
        if field.is_required():
            raise ConfigurationError(
                f"{status.__name__}.{name} needs a default: a new object has no status yet"
            )


def _all_of(when: When[Any]) -> tuple[Predicate[Any], ...]:
    return (when,) if callable(when) else tuple(when)
