"""The output of `images`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from discovery_controller.cli.terminal import InputError
from discovery_controller.ocm.descriptor.access import AddressError, OciAddress, Origin
from discovery_controller.ocm.descriptor.image import image_of, is_image
from discovery_controller.ocm.graph.model import Graph
from discovery_controller.ocm.graph.resources import resources_of


def images_in(graphs: Iterable[Graph]) -> tuple[list[OciAddress], list[str]]:
    """The addresses, sorted and each once, and a message for each image that has none."""
    found = set()
    failures: dict[str, None] = {}
    for graph in graphs:
        for id in graph.ids:
            origin = Origin(graph.nodes[id].repository, id.name)
            for resource in resources_of(graph, id):
                try:
                    if is_image(resource.document):
                        found.add(image_of(resource.document, origin))
                except AddressError as error:
                    failures[f"the image {resource.title} of {id} cannot be pulled: {error}"] = None
    return sorted(found, key=str), list(failures)


def check_prefix(prefix: str) -> str:
    prefix = prefix.rstrip("/")
    try:
        address = OciAddress.parse(f"{prefix}/image")
    except AddressError:
        address = None
    if address is None or str(address) != f"{prefix}/image":
        raise InputError("--mirror takes a registry and a path, such as mirror.example/shop")
    return prefix


def mirrored(images: Sequence[OciAddress], prefix: str) -> Iterator[tuple[OciAddress, str]]:
    """A target has the source's tag, unless it has none or shares it: then its digest is one."""
    uses = Counter((image.repository, image.tag) for image in images)
    for image in images:
        tag = image.tag
        if image.digest and (not tag or uses[image.repository, tag] > 1):
            tag = image.digest.replace(":", "-")[:128]
        yield image, str(replace(image, host=prefix, tag=tag, digest=""))
