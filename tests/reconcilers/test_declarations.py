"""What the reconcilers ask of the cluster before they run."""

from datetime import timedelta

import pytest

from discovery_controller.api import Discovery
from discovery_controller.api.cached import WITHOUT_PAYLOAD
from discovery_controller.cli.run.assembly import assemble
from discovery_controller.cli.run.command import parse_flags
from discovery_controller.runtime import policy_rules
from discovery_controller.services import DEFAULT_CONTROLLERS
from reconcilers.conventions import next_poll

READ = {"get", "list", "watch"}


def granted(controllers):
    manager = assemble(parse_flags(f"--controllers={controllers}"))
    verbs = {}
    for rule in policy_rules(manager.permissions()):
        for resource in rule["resources"]:
            verbs.setdefault(resource, set()).update(rule["verbs"])
    return verbs


def writes(verbs):
    return {resource: found - READ for resource, found in verbs.items() if found - READ}


def test_the_default_controllers_write_only_our_kinds_and_never_list_secrets():
    verbs = granted(",".join(DEFAULT_CONTROLLERS))
    assert verbs["secrets"] == verbs["configmaps"] == {"get"}
    assert writes(verbs) == {
        "events": {"create", "patch"},
        "repositories": {"patch"},
        "repositories/status": {"patch"},
        "components": {"patch"},
        "components/status": {"patch"},
        "resources": {"patch"},
        "resources/status": {"patch"},
        "discoveries/status": {"patch"},
        "refreshrequests": {"delete"},
        "refreshrequests/status": {"patch"},
    }


def test_beside_upstream_no_status_but_a_discoverys_may_be_written():
    assert set(writes(granted("discovery"))) == {"events", "components", "discoveries/status"}


@pytest.mark.parametrize(("flags", "informers"), [([], 1), (["--watch-label-selector=a=b"], 2)])
def test_no_informer_holds_payloads(flags, informers):
    manager = assemble(parse_flags(*flags))
    scopes = [informer.scope for informer in manager._informers]
    watched = [scope for scope in scopes if scope.resource_type == Discovery.resource_type]
    assert [scope.projection for scope in watched] == [WITHOUT_PAYLOAD] * informers


@pytest.mark.parametrize(("seconds", "expected"), [(0, None), (0.001, 1), (90, 90)])
def test_an_interval_cannot_spin_a_worker(seconds, expected):
    poll = next_poll(timedelta(seconds=seconds))
    assert (poll and poll.total_seconds()) == expected
