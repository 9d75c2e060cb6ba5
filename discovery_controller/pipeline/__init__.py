"""The stages of a Discovery: resolve, select, extract and write."""

from discovery_controller.ocm.config.signing import PublicKey
from discovery_controller.ocm.descriptor.model import ComponentId, Descriptor, Reference
from discovery_controller.ocm.graph.model import Graph
from discovery_controller.ocm.graph.walk import Catalog
from discovery_controller.ocm.repository import Fetched
from discovery_controller.pipeline.errors import (
    ExtractError,
    MarshalError,
    PayloadTooLargeError,
    PipelineLoadError,
    ResolutionError,
    SelectorError,
    StageError,
    VerificationFailedError,
    WriteError,
)
from discovery_controller.pipeline.loading import default_pipeline, load_pipeline
from discovery_controller.pipeline.pipeline import Pipeline
from discovery_controller.pipeline.results import (
    Outcome,
    Payload,
    PayloadLimit,
    Selected,
    Selection,
)
from discovery_controller.pipeline.scheduler import Work
from discovery_controller.pipeline.stages import (
    Extractor,
    Request,
    Resolver,
    ReturnOnly,
    Selector,
    Writer,
)

__all__ = [
    "Catalog",
    "ComponentId",
    "Descriptor",
    "ExtractError",
    "Extractor",
    "Fetched",
    "Graph",
    "MarshalError",
    "Outcome",
    "Payload",
    "PayloadLimit",
    "PayloadTooLargeError",
    "Pipeline",
    "PipelineLoadError",
    "PublicKey",
    "Reference",
    "Request",
    "ResolutionError",
    "Resolver",
    "ReturnOnly",
    "Selected",
    "Selection",
    "Selector",
    "SelectorError",
    "StageError",
    "VerificationFailedError",
    "Work",
    "WriteError",
    "Writer",
    "default_pipeline",
    "load_pipeline",
]
