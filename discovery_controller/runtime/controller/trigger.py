"""Wakes a controller from code, for causes that no watch reports."""

from collections.abc import Callable

from discovery_controller.runtime.objects.resource import Key


class Trigger:
    """Give it to `Builder.triggered_by`. Call `fire` on the manager's event loop."""

    def __init__(self) -> None:
        self._listeners: list[Callable[[Key], None]] = []

    def fire(self, key: Key) -> None:
        """Queue `key` in each connected controller, as a change of the object would."""
        for listener in self._listeners:
            listener(key)
