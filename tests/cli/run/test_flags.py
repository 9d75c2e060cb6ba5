from datetime import timedelta

import click
import pytest

from discovery_controller.cel import parser
from discovery_controller.cli.run.assembly import assemble
from discovery_controller.cli.run.command import parse_flags, run
from discovery_controller.services import Services, Settings


def test_the_defaults_are_safe_and_match_those_of_the_library():
    flags = parse_flags()
    settings = assemble(flags).require(Services).settings

    assert settings == Settings()
    assert flags.controllers == ("repository", "component", "resource", "discovery", "refresh")
    assert (flags.metrics_bind_address, flags.health_probe_bind_address) == (":8080", ":8081")
    assert (flags.resolver_cache_ttl, flags.registry_concurrency) == (timedelta(minutes=30), None)
    assert not (flags.leader_elect or flags.deny_loopback or flags.allowed_registries)


def test_the_cel_grammar_is_built_before_the_manager_runs():
    parser._grammar.cache_clear()

    assemble(parse_flags("--controllers=discovery"))

    assert parser._grammar.cache_info().currsize == 1


def test_every_flag_has_an_environment_variable_named_after_it():
    for option in run.params:
        assert option.envvar == f"DISCOVERY_CONTROLLER_{option.name.upper()}"


def test_a_flag_wins_over_its_variable(monkeypatch):
    monkeypatch.setenv("DISCOVERY_CONTROLLER_LEADER_ELECT", "true")
    monkeypatch.setenv("DISCOVERY_CONTROLLER_ALLOW_LOCAL_PATHS", "false")
    monkeypatch.setenv("DISCOVERY_CONTROLLER_WORKERS", "2")

    flags = parse_flags("--workers", "5")

    assert (flags.leader_elect, flags.allow_local_paths, flags.workers) == (True, False, 5)
    assert parse_flags("--leader-elect=false").leader_elect is False


def test_a_switch_does_not_swallow_the_next_flag():
    flags = parse_flags("--leader-elect", "--deny-loopback=true", "--allow-local-paths")
    assert flags.leader_elect and flags.deny_loopback and flags.allow_local_paths


@pytest.mark.parametrize(
    ("text", "size"),
    [("0", 0), ("4096", 4096), ("64Mi", 2**26), ("64MiB", 2**26), ("1.5G", 1_500_000_000)],
)
def test_sizes_are_read_as_kubernetes_writes_them(text, size):
    assert parse_flags(f"--resolver-cache-size={text}").resolver_cache_size == size


def test_lists_tolerate_spaces_and_repeats():
    flags = parse_flags("--controllers= discovery, refresh,discovery,")
    assert flags.controllers == ("discovery", "refresh")


def test_shards_get_leases_of_their_own_and_replicas_share_one():
    def lease(*flags):
        return parse_flags(*flags).lease_name

    a, b, team = "--watch-label-selector=shard=a", "--watch-label-selector=shard=b", "--namespace=x"

    assert lease() == lease("--namespace=") == "discovery-controller"
    assert len({lease(), lease(a), lease(b), lease(team), lease(a, team)}) == 5
    assert lease(a, "--leader-election-id=mine") == "mine"
    assert lease("--name=mine") == assemble(parse_flags("--name=mine")).name == "mine"
    assert lease("--namespace=a,b") == lease("--namespace=b, a") != lease("--namespace=a")
    # Old and new replicas meet during an upgrade, so the hash can never change.
    assert lease(a, team) == "discovery-controller-ca9e56e311"


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        (
            "--controllers=discovry",
            "no reconciler 'discovry': choose from component, deployer, disc",
        ),
        ("--controllers=,", "the list is empty"),
        ("--namespace=a,B", "not the name of one namespace"),
        ("--watch-label-selector=shard in a", "invalid at"),
        ("--workers=0", "x>=1"),
        ("--pipeline=nothing_of_that_name:build", "cannot import nothing_of_that_name"),
        ("--leader-elect=maybe", "not a valid boolean"),
        ("--leader-election-id=My_Lease", "not an object name"),
        ("--metrics-bind-address=localhost", "localhost"),
        ("--resolver-cache-ttl=30", "30"),
        ("--resolver-cache-ttl=-1m", "negative"),
        ("--resolver-cache-size=lots", "such as 128Mi"),
        ("--allowed-registries=", "at least one host"),
        ("--allowed-registries=https://registry.acme.example", "leave out the scheme"),
        ("--kubeconfig=/no/such/file", "does not exist"),
    ],
)
def test_a_bad_value_is_a_usage_error_that_names_the_flag_and_the_cause(flag, cause):
    with pytest.raises(click.BadParameter) as refused:
        assemble(parse_flags(flag))
    assert flag.partition("=")[0] in refused.value.format_message()
    assert cause in refused.value.format_message()
