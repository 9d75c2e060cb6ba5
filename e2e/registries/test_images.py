"""crane pulls what `images` prints, from a real registry that holds what the Go tools wrote."""

import json
import os

import pytest

from discovery_controller.testing import find_program
from e2e.harness.archives import push_archive, push_artifact, read_archive
from e2e.harness.manual import run_script, script
from e2e.harness.processes import succeed
from tests.cli.running import cli, cli_json
from tests.public_data import public_data

ARCHIVE = public_data("ocm/signed/v2-copy-resources.tgz")


def crane(*arguments):
    return succeed(find_program("crane"), *arguments).strip()


def as_artifacts(registry, prefix, stored):
    """Copies each image to a repository of its own, and names it there as a transfer would."""
    files = read_archive(ARCHIVE)

    def rewrite(resource):
        if name := resource["access"].get("referenceName"):
            repository, _, tag = f"{prefix}/{name}".partition(":")
            push_artifact(registry, repository, tag, resource["access"]["localReference"], files)
            resource["access"] = {
                "reference": {
                    "type": "ociArtifact",
                    "imageReference": f"{registry.url}/{prefix}/{name}",
                },
                "relative": {"type": "relativeOciReference", "reference": f"{prefix}/{name}"},
            }[stored]

    return rewrite


@pytest.mark.parametrize("stored", ["local", "reference", "relative"])
def test_every_address_can_be_pulled_and_a_moved_tag_changes_none(registry, stored, tmp_path):
    prefix = f"images-{stored}"
    rewrite = None if stored == "local" else as_artifacts(registry, prefix, stored)
    push_archive(registry, prefix, ARCHIVE, rewrite)
    ref = f"{registry.url}/{prefix}//acme.org/product:1.0.0"
    verify = ("verify", ref, "--resources", "--key", public_data("ocm/signed/k.pub"))

    addresses = cli("images", ref).stdout.split()

    assert len(addresses) == 6
    for number, address in enumerate(addresses):
        crane("pull", "--format=oci", address, tmp_path / str(number))
    assert cli_json(*verify)["resources"] == 10
    variables = os.environ | {"REF": ref, "MIRROR": f"{registry.host}/m-{stored}"}
    run_script(script("ask/how-to.md", "crane copy"), tmp_path, variables)
    copies = [line.split("\t") for line in (tmp_path / "images.tsv").read_text().splitlines()]
    assert [source for source, _ in copies] == addresses
    assert all(source.endswith(crane("digest", target)) for source, target in copies)
    if stored != "local":
        crane("copy", addresses[0], addresses[-1].partition("@")[0])
        assert cli("images", ref).stdout.split() == addresses
        assert json.loads(crane("manifest", addresses[-1])) != json.loads(
            crane("manifest", addresses[0])
        )
        assert "digest mismatch" in cli(*verify, code=1).stdout
