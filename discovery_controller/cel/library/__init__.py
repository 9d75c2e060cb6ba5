"""The functions of every environment: CEL's own, and the extensions that upstream enables."""

from discovery_controller.cel.library import (
    conversions,
    encoders,
    formatting,
    lists,
    math,
    operators,
    optionals,
    regex,
    sets,
    strings,
    time,
)

STANDARD = (
    *operators.library,
    *conversions.library,
    *regex.library,
    *time.library,
    *optionals.library,
    *strings.library,
    *formatting.library,
    *lists.library,
    *sets.library,
    *math.library,
    *encoders.library,
)
