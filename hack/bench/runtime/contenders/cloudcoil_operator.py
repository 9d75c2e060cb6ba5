"""The cloudcoil peer."""

# mypy: ignore-errors
import sys

import uvloop
from cloudcoil.controller import Controller
from cloudcoil.pydantic import BaseModel
from cloudcoil.resources import Resource
from pydantic import Field


class Spec(BaseModel):
    revision: int
    settings: dict[str, str]


class Status(BaseModel):
    observed_generation: int | None = Field(default=None, alias="observedGeneration")


class Widget(Resource):
    api_version: str = Field(default="bench.example/v1", alias="apiVersion")
    kind: str = "Widget"
    spec: Spec
    status: Status | None = None


async def reconcile(widget: Widget) -> Widget:
    widget.status = Status(observed_generation=widget.metadata.generation)
    return widget


if __name__ == "__main__":
    quiet = {"events": False, "report_status": False, "status_updates": False}
    widgets = Controller(Widget, all_namespaces=True, workers=int(sys.argv[1]), **quiet)
    widgets.reconcile()(reconcile)
    uvloop.run(widgets.run())
