"""A kind that uses every construct that the CRD generator translates."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, ClassVar, Literal

from pydantic import ConfigDict, Field

from discovery_controller.runtime.crd.markers import (
    Column,
    CrdOptions,
    ScaleSubresource,
    ValidationRule,
)
from discovery_controller.runtime.objects.resource import LocalRef, Model, Resource, Status


class Fuel(StrEnum):
    GAS = "gas"
    WOOD = "wood"


class Heat(Model):
    """A range of temperatures."""

    crd_rules: ClassVar = (ValidationRule("self.low <= self.high", "low must not exceed high"),)

    low: int = 100
    high: int = 200
    note: str | None = None


class Extras(Model):
    model_config = ConfigDict(extra="allow")

    known: str = ""


class OvenSpec(Model):
    replicas: int = Field(default=1, ge=0)
    """How many ovens.
    Zero closes the bakery."""
    fuel: Fuel = Fuel.GAS
    brand: Literal["acme"] | None = None
    heat: Heat = Heat()
    """The range while baking."""
    idle_heat: Annotated[Heat | None, ValidationRule("self.high < 100", "too hot to idle")] = None
    load: float | None = Field(default=None, gt=0, lt=1)
    surge: int | str | None = None
    serial: Annotated[
        str, Field(max_length=8), ValidationRule("self == oldSelf", "is immutable")
    ] = "a"
    tags: set[str] = Field(default_factory=set)
    position: tuple[int, int] | None = None
    trays: dict[str, LocalRef] = Field(default_factory=dict)
    readings: list[int | None] = Field(default_factory=list)
    anything: Any = None
    settings: dict[str, Any] | None = None
    extras: Extras | None = None
    serviced_at: datetime | None = None


class OvenStatus(Status):
    replicas: int = 0
    selector: str | None = None


class Oven(Resource[OvenSpec, OvenStatus], api_version="bakery.example/v1"):
    """Bakes."""

    crd_options: ClassVar = CrdOptions(
        columns=[Column("Fuel", ".spec.fuel"), Column.condition("Ready"), Column.age()],
        subresources=[ScaleSubresource(label_selector=".status.selector")],
        short_names=["ov"],
        categories=["bakery"],
    )
