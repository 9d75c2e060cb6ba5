"""The two built-in kinds that most controllers need, which load without the rest of `core_v1`."""

import base64

from pydantic import Field

from discovery_controller.runtime.objects.resource import Object


class ConfigMap(Object, api_version="v1"):
    data: dict[str, str] | None = None
    binary_data: dict[str, str] | None = None
    immutable: bool | None = None

    def value(self, key: str) -> bytes | None:
        """The content under `key`, text or binary."""
        if self.data and key in self.data:
            return self.data[key].encode()
        return _decoded(self.binary_data, key)


class Secret(Object, api_version="v1"):
    type: str | None = None
    data: dict[str, str] | None = Field(default=None, repr=False)
    string_data: dict[str, str] | None = Field(default=None, repr=False)
    immutable: bool | None = None

    def value(self, key: str) -> bytes | None:
        """The decoded content under `key`."""
        return _decoded(self.data, key)


def _decoded(values: dict[str, str] | None, key: str) -> bytes | None:
    return base64.b64decode(values[key]) if values and key in values else None
