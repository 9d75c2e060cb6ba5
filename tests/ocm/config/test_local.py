"""Config on the user's own machine: default files, `docker login` and credential helpers."""

import asyncio
import json
import os

import pytest

from discovery_controller.ocm.config import RegistryCredentials, load_user_config, parse_config
from discovery_controller.ocm.errors import ConfigError
from discovery_controller.ocm.repository_spec import OciSpec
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

REGISTRY = OciSpec("r.example")
DOCKER = ".docker/config.json"


@pytest.fixture(autouse=True)
def write(tmp_path, monkeypatch):
    """Give the test an empty home directory, and a way to put files into it."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", f"{tmp_path}/bin{os.pathsep}{os.defpath}")
    for name in ("OCM_CONFIG", "DOCKER_CONFIG", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return path

    return write


@pytest.fixture
def helper(write):
    """Install docker-credential-test, and return the file that records what it is asked."""

    def install(answer, status=0):
        asked = write("asked", b"")
        script = f"#!/bin/sh\necho \"$1 $(cat)\" >> '{asked}'\necho '{answer}'\nexit {status}\n"
        write("bin/docker-credential-test", script.encode()).chmod(0o755)
        return asked

    return install


def account(name):
    return source(consumers(consumer(name))).data


def test_a_user_without_any_config_is_anonymous():
    assert credentials_in(load_user_config(), REGISTRY) is None


@pytest.mark.parametrize("name", [".ocmconfig", ".ocm/config", ".config/ocm/config"])
def test_the_users_ocm_config_comes_before_their_docker_login(write, name):
    write(DOCKER, {"auths": {"r.example": login("docker"), "s.example": login("docker")}})
    write(name, account("ocm"))
    config = load_user_config()
    assert credentials_in(config, REGISTRY).username == "ocm"
    assert credentials_in(config, OciSpec("s.example")).username == "docker"


def test_a_named_file_replaces_the_default_ones(write, monkeypatch):
    write(".ocmconfig", b"broken: [")
    monkeypatch.setenv("OCM_CONFIG", str(write("env.yaml", account("env"))))
    assert credentials_in(load_user_config(), REGISTRY).username == "env"
    assert (
        credentials_in(load_user_config(write("a.yaml", account("flag"))), REGISTRY).username
        == "flag"
    )


def test_the_working_directory_is_not_searched(write, monkeypatch):
    monkeypatch.chdir(write("clone/.ocmconfig", account("stranger")).parent)
    assert credentials_in(load_user_config(), REGISTRY) is None


def test_a_docker_config_may_be_elsewhere_or_be_named_as_the_config(write, monkeypatch):
    path = write("other/config.json", {"auths": {"r.example": login("me")}})
    assert credentials_in(load_user_config(path), REGISTRY).username == "me"
    monkeypatch.setenv("DOCKER_CONFIG", str(path.parent))
    assert credentials_in(load_user_config(), REGISTRY).username == "me"


def test_a_named_file_must_be_readable(tmp_path):
    with pytest.raises(ConfigError, match="absent cannot be read: No such file"):
        load_user_config(tmp_path / "absent")
    with pytest.raises(ConfigError, match="dockerConfigFile names no regular file"):
        load(docker_repository(dockerConfigFile="~/absent"), allow_local_paths=True)


@pytest.mark.parametrize("fields", [{}, {"dockerConfigFile": f"~/{DOCKER}"}])
def test_dockers_usual_file_is_read_where_allowed_and_may_be_absent(write, fields):
    entry = docker_repository(**fields)
    assert credentials_in(load(entry, allow_local_paths=True), REGISTRY) is None
    write(DOCKER, {"auths": {"r.example": login("me")}})
    assert credentials_in(load(entry, allow_local_paths=True), REGISTRY).username == "me"
    with pytest.raises(ConfigError, match="--allow-local-paths"):
        load(entry)


async def test_a_helper_is_asked_once_for_many_requests(write, helper):
    asked = helper('{"Username": "me", "Secret": "hunter2"}')
    write(DOCKER, {"credHelpers": {"r.example": "test"}, "auths": {"r.example": login("stale")}})
    config = load_user_config()
    found = await asyncio.gather(*(config.find_credentials(REGISTRY) for _ in range(5)))
    assert set(found) == {RegistryCredentials("me", "hunter2")}
    assert await config.find_credentials(OciSpec("s.example")) is None
    assert asked.read_text() == "get r.example\n"


async def test_a_store_is_asked_for_docker_hub_by_its_long_name(write, helper):
    asked = helper('{"Username": "<token>", "Secret": "t"}')
    write(DOCKER, {"credsStore": "test"})
    found = await load_user_config().find_credentials(OciSpec("docker.io"))
    assert found == RegistryCredentials(refresh_token="t")
    assert asked.read_text() == "get https://index.docker.io/v1/\n"


async def test_a_store_without_the_account_leaves_the_written_login(write, helper):
    helper("credentials not found in native keychain", status=1)
    write(DOCKER, {"credsStore": "test", "auths": {"r.example": login("me")}})
    assert (await load_user_config().find_credentials(REGISTRY)).username == "me"


@pytest.mark.parametrize(
    ("status", "message"), [(3, "exit status 3"), (0, "not JSON"), (None, "cannot be started")]
)
async def test_a_broken_helper_fails_only_the_registries_logged_in_to(
    write, helper, status, message
):
    if status is not None:
        helper("hunter2", status)
    write(DOCKER, {"credsStore": "test", "auths": {"r.example": {}}})
    config = load_user_config()
    assert await config.find_credentials(OciSpec("public.example")) is None
    with pytest.raises(ConfigError, match=message) as caught:
        await config.find_credentials(REGISTRY)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("allow_local_paths", [False, True])
async def test_a_secret_never_runs_a_helper(helper, allow_local_paths):
    asked = helper('{"Username": "operator", "Secret": "hunter2"}')
    helpers = {"credsStore": "test", "credHelpers": {"r.example": "test"}}
    inline = (docker_repository(dockerConfig=form(helpers)) for form in (json.dumps, dict))
    sources = [pull_secret({}, **helpers), source(*inline)]
    config = parse_config(sources, allow_local_paths=allow_local_paths)
    assert await config.find_credentials(REGISTRY) is None
    assert asked.read_text() == ""


def test_a_helper_name_cannot_be_a_path(write):
    write(DOCKER, {"credsStore": "x/../../program"})
    with pytest.raises(ConfigError, match="credsStore must be what follows"):
        load_user_config()
