"""One call to a subresource, as its handler sees it."""

from typing import TypeVar, get_args, get_origin

from aiohttp import web
from pydantic import ValidationError

from discovery_controller.concurrency.threads import ThreadRunner
from discovery_controller.formats.errors import FormatError
from discovery_controller.formats.sizes import format_size
from discovery_controller.formats.yaml.documents import load_yaml
from discovery_controller.runtime.aggregated.replies import StatusError
from discovery_controller.runtime.client.typed import Client
from discovery_controller.runtime.errors import InvalidObject
from discovery_controller.runtime.kinds.user import User
from discovery_controller.runtime.objects.resource import Key, Model, ObjectT
from discovery_controller.runtime.server.listener import read_body

_ModelT = TypeVar("_ModelT", bound=Model)
_SHOWN_FAULTS = 5


class Call:
    """A request that has been authenticated and authorized. Made by the server."""

    key: Key
    """Names the parent object, which need not exist."""
    user: User
    dry_run: bool
    """If true, answer as usual and change nothing."""
    client: Client
    """Acts with the controller's rights, not the caller's."""

    def __init__(
        self,
        request: web.BaseRequest,
        *,
        key: Key,
        user: User,
        dry_run: bool,
        client: Client,
        parsers: ThreadRunner,
        max_body_bytes: int,
    ) -> None:
        self.key = key
        self.user = user
        self.dry_run = dry_run
        self.client = client
        self._request = request
        self._parsers = parsers
        self._max_body_bytes = max_body_bytes
        self._body: bytes | None = None

    async def parent(self, kind: type[ObjectT]) -> ObjectT:
        """The object that the path names, read live. Answers 404 if there is none."""
        try:
            found = await self.client.find(kind, self.key)
        except InvalidObject as error:
            raise StatusError(409, f"{self.key} is {error}") from error
        if found is None:
            raise StatusError(404, f'{kind.resource_type} "{self.key.name}" not found')
        return found

    def params(self, model: type[_ModelT]) -> _ModelT:
        """The query string as a model, or 400. Clients add parameters, so unknown ones pass.

        An empty value counts as none, except in a list.
        """
        query = self._request.query
        values: dict[str, object] = {name: query[name] for name in query if query[name]}
        for name, field in model.model_fields.items():
            if (wire_name := field.alias or name) in query and _is_list(field.annotation):
                values[wire_name] = query.getall(wire_name)
        try:
            return model.model_validate(values)
        except ValidationError as error:
            raise StatusError(400, f"invalid query parameters: {_faults(error)}") from None

    async def body(self, model: type[_ModelT]) -> _ModelT:
        """The body, in JSON or YAML, as a model. An empty one counts as `{}`.

        Answers 413 if it is too long, 400 if it cannot be parsed, and 422 if it does not fit or
        has a field that the model lacks.
        """
        if self._body is None:
            self._body = await read_body(self._request, self._max_body_bytes)
        if self._body is None:
            limit = format_size(self._max_body_bytes)
            raise StatusError(413, f"the request body is over the limit of {limit}")
        return await self._parsers.run(
            self.key.namespace, _parse, model, self._body, self._max_body_bytes
        )


def _parse(model: type[_ModelT], data: bytes, max_values: int) -> _ModelT:
    # Content-Type is no guide: `kubectl create --raw` sends the file as it is, without one.
    try:
        document = load_yaml(data, max_values=max_values)
    except FormatError as error:
        raise StatusError(400, f"cannot read the request body: {error}") from None
    if not isinstance(document, dict | None):
        raise StatusError(400, "the request body is not an object")
    try:
        return model.model_validate(document or {}, extra="forbid")
    except ValidationError as error:
        raise StatusError(422, _faults(error)) from None


def _is_list(annotation: object) -> bool:
    return get_origin(annotation) is list or any(map(_is_list, get_args(annotation)))


def _faults(error: ValidationError) -> str:
    described = []
    for fault in error.errors(include_input=False, include_url=False)[:_SHOWN_FAULTS]:
        unknown = fault["type"] == "extra_forbidden"
        problem = "unknown field" if unknown else fault["msg"].removeprefix("Value error, ")
        where = ".".join(map(str, fault["loc"]))
        described.append(f"{where}: {problem}" if where else problem)
    return "; ".join(described)
