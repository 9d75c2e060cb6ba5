"""Structured logs on stderr, for the runtime and for libraries that use `logging`."""

import logging
import sys
from typing import Literal

import structlog
from structlog.typing import Processor

from discovery_controller.runtime.errors import ConfigurationError


def configure_logging(level: str = "info", format: Literal["json", "console"] = "json") -> None:
    """Set up structlog. A Manager calls this with the defaults if nothing else has."""
    threshold = logging.getLevelNamesMapping().get(level.upper())
    if threshold is None:
        raise ConfigurationError(f"the log level {level!r} is not debug, info, warning or error")
    # Plain tracebacks in both formats: the richer ones print local variables, and so credentials.
    processors: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", utc=True),
        structlog.processors.format_exc_info,
        structlog.processors.JSONRenderer()
        if format == "json"
        else structlog.dev.ConsoleRenderer(
            colors=sys.stderr.isatty(), exception_formatter=structlog.dev.plain_traceback
        ),
    ]
    structlog.configure(
        processors=processors,
        wrapper_class=structlog.make_filtering_bound_logger(threshold),
        # Looked up for each logger, so that a redirected stderr is followed.
        logger_factory=lambda *_: structlog.WriteLogger(sys.stderr),
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *processors]
        )
    )
    logging.basicConfig(handlers=[handler], level=max(threshold, logging.WARNING))
