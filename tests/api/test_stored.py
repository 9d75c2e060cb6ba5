import pytest

from discovery_controller import api
from discovery_controller.lifecycle import read_manifests
from discovery_controller.lifecycle.ownership import DIGEST, OWNER, Owner
from reconcilers import component, protection, repository, resource
from reconcilers.deployer import reconciler as deployer
from reconcilers.installation import reconciler as installation
from tests.api.stored_objects import OURS, RELEASES, assert_holds_all_of


@pytest.mark.parametrize("stored", OURS.values(), ids=OURS)
def test_a_stored_object_opens_whole(stored):
    read = getattr(api, stored["kind"]).from_json(stored).to_json()
    assert_holds_all_of(read["status"], stored["status"])
    # Durations may be spelt another way, so the spec is compared by meaning.
    assert stored["spec"].keys() <= read["spec"].keys()
    kind = getattr(api, stored["kind"])
    assert kind.from_json(read).spec == kind.from_json(stored).spec


def test_every_stored_finalizer_is_still_ours_to_remove():
    stored = {name for one in OURS.values() for name in one["metadata"].get("finalizers", ())}
    ours = {each.FINALIZER for each in (repository, component, resource, deployer, installation)}
    assert stored and stored <= ours | {protection.IN_USE}


@pytest.mark.parametrize("release", RELEASES)
def test_an_installed_object_is_still_owned_and_unchanged(release):
    owner, dependent = (
        next(one for one in RELEASES[release] if (one["kind"], one["metadata"]["name"]) == wanted)
        for wanted in (("Installation", "inline"), ("ConfigMap", "inline"))
    )
    marks = dependent["metadata"]["annotations"]
    assert Owner(marks[OWNER]).owns(dependent)
    # Another digest would make an upgrade rewrite, or with Recreate delete, every object.
    [manifest] = read_manifests(owner["spec"]["source"]["inline"].encode())
    assert manifest.digest == marks[DIGEST]
