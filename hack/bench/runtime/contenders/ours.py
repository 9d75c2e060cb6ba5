"""Our runtime, written as a user would write it."""

import sys

from discovery_controller.runtime import (
    Context,
    Controller,
    Model,
    Resource,
    Result,
    Status,
    generation_changed,
    main,
)


class WidgetSpec(Model):
    revision: int
    settings: dict[str, str]


class Widget(Resource[WidgetSpec, Status], api_version="bench.example/v1"): ...


async def reconcile(widget: Widget, ctx: Context[Status]) -> Result:
    ctx.status.observed_generation = widget.metadata.generation
    return Result.done()


if __name__ == "__main__":
    # The peers write no conditions either, and serve neither metrics nor probes.
    widgets = Controller.for_(Widget, when=generation_changed).build(
        reconcile, workers=int(sys.argv[1]), report=None
    )
    sys.argv[1:] = ["run", "--metrics-bind-address=0", "--health-probe-bind-address=0"]
    main(widgets, name="bench")
