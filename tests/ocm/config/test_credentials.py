import json

import pytest

from discovery_controller.ocm.config import RegistryCredentials, parse_config
from discovery_controller.ocm.repository_spec import parse_oci_spec
from tests.ocm.config.config_files import (
    consumer,
    consumers,
    credentials_in,
    docker_repository,
    load,
    login,
    pull_secret,
    source,
)

REGISTRY = parse_oci_spec("r.example")


def user(config, base_url, sub_path=""):
    credentials = credentials_in(config, parse_oci_spec(base_url, sub_path))
    return credentials and credentials.username


def pulling(auths):
    return parse_config([pull_secret(auths)], allow_local_paths=False)


@pytest.mark.parametrize(
    ("identity", "base_url", "matches"),
    [
        ({}, "r.example/any/path", True),
        ({}, "other.example", False),
        ({}, "sub.r.example", False),
        ({}, "r.example:5000", False),
        ({}, "r.example:443", True),
        ({}, "https://r.example:443", True),
        ({}, "http://r.example", True),
        ({"hostname": "R.Example"}, "r.example", True),
        ({"hostname": "::1", "port": "5000"}, "[::1]:5000", True),
        ({"port": 5000}, "r.example:5000", True),
        ({"port": "5000"}, "r.example", False),
        ({"port": "443"}, "oci://r.example", True),
        ({"scheme": "oci"}, "https://r.example", True),
        ({"scheme": "https"}, "r.example:443", True),
        ({"scheme": "https"}, "http://r.example", False),
        ({"path": "a"}, "r.example/a", True),
        ({"path": "a"}, "r.example/a/b", False),
        ({"path": "a/*"}, "r.example/a/b", True),
        ({"path": "a/*"}, "r.example/a/b/c", False),
        ({"path": "[^a]?"}, "r.example/bc", True),
        ({"pathprefix": "a"}, "r.example/a/b", True),
        ({"pathprefix": "a"}, "r.example/ab", False),
        ({"pathprefix": ""}, "r.example/a", True),
        ({"type": "OCIRegistry/v1"}, "r.example", True),
        ({"type": "OCIRepository"}, "r.example", True),
        ({"type": "HelmChartRepository"}, "r.example", False),
        ({"audience": "x"}, "r.example", False),
    ],
)
def test_an_identity_matches_by_type_host_scheme_port_and_path(identity, base_url, matches):
    assert (user(load(consumers(consumer("me", **identity))), base_url) == "me") is matches


def test_sub_path_replaces_the_path_but_extends_the_prefix():
    assert user(load(consumers(consumer("me", path="b"))), "r.example/a", "b") == "me"
    assert user(load(consumers(consumer("me", path="a"))), "r.example/a", "b") is None
    assert user(load(consumers(consumer("me", pathprefix="a/b"))), "r.example/a", "b") == "me"


@pytest.mark.parametrize("order", [list, reversed])
def test_accounts_on_one_host_are_chosen_by_path_in_any_order(order):
    accounts = [
        consumer("anyone", pathprefix=""),
        consumer("team", pathprefix="team"),
        consumer("glob", path="team/*"),
        consumer("exact", path="team/prod"),
    ]
    config = load(consumers(*order(accounts)))
    paths = ["other", "team", "team/dev", "team/prod", "team/prod/x"]
    chosen = [user(config, f"r.example/{path}") for path in paths]
    assert chosen == ["anyone", "team", "glob", "exact", "team"]


def test_of_equally_specific_matches_the_last_wins():
    config = load(consumers(consumer("first", path="a*"), consumer("last", path="*b")))
    assert user(config, "r.example/ab") == "last"


def test_later_properties_overwrite_earlier_ones_across_sources():
    rotated = consumer("") | {
        "credentials": [{"type": "DirectCredentials", "properties": {"password": "new\n"}}]
    }
    sources = [source(consumers(consumer("me"))), source(consumers(rotated))]
    config = parse_config(sources, allow_local_paths=False)
    assert credentials_in(config, REGISTRY) == RegistryCredentials("me", "new")


def test_the_typed_form_wins_over_properties():
    typed = {"type": "OCICredentials/v1", "accessToken": "a", "refreshToken": "r"}
    config = load(consumers(consumer("") | {"credentials": [typed]}, consumer("me")))
    assert credentials_in(config, REGISTRY) == RegistryCredentials(
        access_token="a", refresh_token="r"
    )


def test_one_consumer_may_list_several_identities():
    entry = consumer("me")
    entry["identities"] = [entry.pop("identity"), {"type": "OCIRegistry", "hostname": "s.example"}]
    config = load(consumers(entry))
    assert user(config, "r.example") == user(config, "s.example") == "me"


def test_credentials_for_other_kinds_of_server_are_not_judged():
    keys = {"identity": {"type": "RSA/v1alpha1"}, "credentials": [{"type": "RSACredentials/v1"}]}
    assert user(load(consumers(keys, consumer("me"))), "r.example") == "me"


@pytest.mark.parametrize(
    ("key", "base_url", "matches"),
    [
        ("r.example", "r.example/a", True),
        ("https://r.example/v1/", "r.example", True),
        ("r.example", "r.example:5000", True),
        ("r.example:5000", "r.example:5000", True),
        ("r.example:5000", "r.example", False),
        ("r.example", "other.example", False),
        ("[::1]:5000", "[::1]:5000", True),
        ("https://index.docker.io/v1/", "docker.io/acme", True),
        ("docker.io", "registry-1.docker.io/acme", True),
    ],
)
def test_a_pull_secret_matches_by_host(key, base_url, matches):
    assert (user(pulling({key: login("me")}), base_url) == "me") is matches


def test_a_pull_secret_tries_the_bare_host_first():
    config = pulling({"r.example:5000": login("port"), "r.example": login("bare")})
    assert user(config, "r.example:5000") == "bare"


def test_a_pull_secret_with_two_accounts_on_one_host_is_matched_by_path():
    config = pulling(
        {"r.example/a": login("a"), "r.example": login("any"), "r.example/b": login("b")}
    )
    assert [user(config, f"r.example/{path}/x") for path in "abc"] == ["a", "b", "any"]


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ({"username": "u", "password": "p"}, RegistryCredentials("u", "p")),
        ({"username": "x", "password": "x", **login("u", "p:é")}, RegistryCredentials("u", "p:é")),
        (login("u", "p\n"), RegistryCredentials("u", "p")),
        ({"auth": "dTpw\ncA"}, RegistryCredentials("u", "pp")),
        ({"identitytoken": "r", "registrytoken": "a"}, RegistryCredentials("", "", "a", "r")),
        ({}, None),
    ],
)
def test_the_fields_of_a_docker_login_are_read(entry, expected):
    assert credentials_in(pulling({"r.example": entry}), REGISTRY) == expected


@pytest.mark.parametrize("form", [json.dumps, dict])
def test_a_docker_config_may_be_inline_as_text_or_as_a_mapping(form):
    config = load(docker_repository(dockerConfig=form({"auths": {"r.example": login("me")}})))
    assert user(config, "r.example") == "me"


def test_consumers_come_before_docker_configs_and_later_ones_before_earlier():
    early = pull_secret({host: login("early") for host in ("r.example", "s.example", "t.example")})
    late = pull_secret({host: login("late") for host in ("r.example", "s.example")})
    config = parse_config([source(consumers(consumer("me"))), early, late], allow_local_paths=False)
    for host, expected in {"r.example": "me", "s.example": "late", "t.example": "early"}.items():
        assert user(config, host) == expected


def test_nothing_prints_a_credential():
    sources = [
        source(consumers(consumer("me"))),
        pull_secret({"s.example": {"password": "hunter2"}}),
    ]
    config = parse_config(sources, allow_local_paths=False)
    assert "hunter2" not in repr((sources, config, vars(config), credentials_in(config, REGISTRY)))
