from pydantic import Field, create_model

from discovery_controller.runtime import Model
from discovery_controller.runtime.crd.schema import structural_schema


def descriptions(model):
    properties = structural_schema(model)["properties"]
    return {name: member.get("description") for name, member in properties.items()}


def test_fields_are_described_by_the_nearest_declaration():
    class Base(Model):
        kept_as_is: int
        """Inherited."""
        replaced: int
        """Old."""
        silenced: int
        """Old."""

    class Derived(Base):
        replaced: int
        """New,
on two lines."""  # fmt: skip
        silenced: int
        explicit: int = Field(description="From the Field.")
        """From the docstring."""

    assert descriptions(Derived) == {
        "keptAsIs": "Inherited.",
        "replaced": "New, on two lines.",
        "silenced": None,
        "explicit": "From the Field.",
    }


def test_a_model_without_source_has_no_descriptions():
    assert descriptions(create_model("Made", __base__=Model, size=int)) == {"size": None}
