"""Builds the default pipeline, and lets a function of the operator's change it."""

from dataclasses import replace
from importlib import import_module

from prometheus_client import CollectorRegistry

from discovery_controller.cel import DEFAULT_BUDGET
from discovery_controller.pipeline.errors import PipelineLoadError
from discovery_controller.pipeline.expressions.programs import Programs
from discovery_controller.pipeline.extract import CelExtractor
from discovery_controller.pipeline.pipeline import Pipeline, PipelineMetrics
from discovery_controller.pipeline.resolve import GraphResolver
from discovery_controller.pipeline.scheduler import Scheduler
from discovery_controller.pipeline.select import CelSelector
from discovery_controller.pipeline.stages import ReturnOnly


def default_pipeline(
    *, metrics: CollectorRegistry | None = None, budget: int = DEFAULT_BUDGET
) -> Pipeline:
    """The built-in stages. `budget` is the CEL cost that one query may have in all."""
    workers = Scheduler(budget=budget)
    programs = Programs()
    stages = GraphResolver(), CelSelector(programs), CelExtractor(programs), ReturnOnly()
    return Pipeline(*stages, workers, PipelineMetrics(metrics, workers))


def load_pipeline(name: str | None, *, metrics: CollectorRegistry | None = None) -> Pipeline:
    """Pass the default pipeline through the function `module:function`, if one is named."""
    default = default_pipeline(metrics=metrics)
    if not name:
        return default
    module_name, _, function_name = name.partition(":")
    if not module_name or not function_name:
        raise PipelineLoadError(f"{name!r} is not of the form module:function")
    try:
        module = import_module(module_name)
    except Exception as error:
        raise PipelineLoadError(
            f"cannot import {module_name}, which must be installed or on PYTHONPATH: {error}"
        ) from error
    function = getattr(module, function_name, None)
    if not callable(function):
        raise PipelineLoadError(f"{module_name} has no function {function_name}")
    try:
        pipeline = function(default)
    except Exception as error:
        raise PipelineLoadError(f"{name} failed: {type(error).__name__}: {error}") from error
    if not isinstance(pipeline, Pipeline):
        raise PipelineLoadError(f"{name} returned {type(pipeline).__name__}, not a Pipeline")
    # Take only the stages: a Pipeline built from scratch has its own scheduler and no metrics.
    return replace(
        default,
        resolver=pipeline.resolver,
        selector=pipeline.selector,
        extractor=pipeline.extractor,
        writer=pipeline.writer,
    )
