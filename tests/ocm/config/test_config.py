import json
import re
import traceback
from pathlib import Path

import pytest

from discovery_controller.formats.sizes import MIB
from discovery_controller.formats.yaml.documents import dump_yaml
from discovery_controller.ocm.config import ConfigSource, HttpSettings, OcmConfig, parse_config
from discovery_controller.ocm.errors import ConfigError
from discovery_controller.ocm.repository_spec import OciSpec
from tests.formats.mutations import SAVED_AS, damaged_bytes, damaged_values
from tests.ocm.config.config_files import (
    consumer,
    consumers,
    credentials_in,
    docker_repository,
    fallbacks,
    http,
    load,
    login,
    pattern,
    patterns,
    pull_secret,
    source,
    wrapped,
)

REGISTRY = OciSpec("r.example")


def parse(data, kind="ocm"):
    return parse_config([ConfigSource("Secret team/ocm", data, kind)], allow_local_paths=False)


def test_http_defaults_are_those_of_go():
    settings = OcmConfig().http.settings_for("r.example", None)
    assert settings == HttpSettings(timeout=30, max_retries=5, min_wait=0.2, max_wait=3)
    assert not settings.insecure_skip_verify


def test_http_fields_are_read_and_those_of_the_connection_pool_are_ignored():
    entry = http(
        timeout="0s",
        tcpDialTimeout="1s",
        tlsHandshakeTimeout="2s",
        responseHeaderTimeout=3 * 10**9,
        idleConnTimeout="1m30s",
        tcpKeepAlive="-1s",
        insecureSkipVerify=True,
        retry={"maxRetries": 2, "minWait": "10ms", "maxWait": "1s"},
    )
    assert load(entry).http.settings_for("a", 1) == HttpSettings(None, 1, 2, 3, True, 2, 0.01, 1)


@pytest.mark.parametrize(("written", "meant"), [(-1, 0), (0, None), (7, 7)])
def test_minus_one_retries_is_none_and_zero_is_unlimited(written, meant):
    assert (
        load(http(retry={"maxRetries": written})).http.settings_for("a", None).max_retries == meant
    )


def test_one_wait_bound_moves_the_default_of_the_other():
    assert load(http(retry={"maxWait": "50ms"})).http.settings_for("a", None).min_wait == 0.05
    assert load(http(retry={"minWait": "5s"})).http.settings_for("a", None).max_wait == 5


def test_http_entries_override_by_field_and_host_entries_as_a_whole():
    config = load(
        http(timeout="1s", insecureSkipVerify=True, hosts={"a": {"tcpDialTimeout": "9s"}}),
        http(timeout="2s", hosts={"A": {"timeout": "3s"}, "a:5000": {"insecureSkipVerify": False}}),
    )
    assert config.http.settings_for("b", None) == HttpSettings(timeout=2, insecure_skip_verify=True)
    assert config.http.settings_for("a", 80) == HttpSettings(timeout=3, insecure_skip_verify=True)
    assert config.http.settings_for("a", 5000) == HttpSettings(timeout=2)


def test_a_wrappers_own_entries_precede_nested_ones_and_unknown_types_are_ignored():
    nested = wrapped(patterns(pattern("*", "nested")))
    config = load(nested, {"type": "logging.config.ocm.software"}, patterns(pattern("a", "own")))
    assert [config.repositories_for(REGISTRY, n, "1")[0].host for n in "ab"] == ["own", "nested"]


def test_every_document_of_a_file_counts_with_or_without_a_wrapper():
    config = parse(
        source(http(timeout="1s")).data + b"---\n" + dump_yaml(consumers(consumer("me"))).encode()
    )
    assert config.http.settings_for("a", None).timeout == 1
    assert credentials_in(config, REGISTRY).username == "me"


@pytest.mark.parametrize("saved_as", SAVED_AS)
def test_config_reads_the_same_however_it_was_saved(saved_as):
    docker = {"auths": {"r.example": {"username": "Zoë", "password": "hunter2"}}}
    files = {
        "ocm": source(consumers(consumer("Zoë"))).data.decode(),
        "docker": json.dumps(docker, indent="\t", ensure_ascii=False),
    }
    for kind, text in files.items():
        credentials = credentials_in(parse(SAVED_AS[saved_as](text), kind), REGISTRY)
        assert (credentials.username, credentials.password) == ("Zoë", "hunter2")


def test_the_examples_in_the_manual_do_what_it_says():
    manual = (Path(__file__).parents[3] / "docs/ask/configuration.md").read_text(encoding="utf-8")
    examples = re.findall(r"```yaml\n(type: \w+\.config\..*?)```", manual, re.DOTALL)
    config = parse("---\n".join(examples).encode())
    assert (
        credentials_in(config, OciSpec("registry.example", path="team-a/ocm")).username == "robot"
    )
    assert credentials_in(config, OciSpec("registry.example", path="team-b")) is None
    (mirror,) = config.repositories_for(REGISTRY, "github.com/gardener/etcd-druid", "v0.3.0")
    assert str(mirror) == "mirror.example/gardener"
    assert config.http.settings_for("slow.example", 5000).timeout == 120


def test_an_error_names_the_source_the_line_and_the_field():
    with pytest.raises(ConfigError) as caught:
        load(consumers(consumer(12345)))
    assert str(caught.value) == (
        "Secret team/ocm: line 11: configurations[0].consumers[0].credentials[0].properties"
        ".username must be a string; put the value in quotes"
    )


def with_credential(credential):
    return source(consumers(consumer("") | {"credentials": [credential]}))


def raw(data):
    return ConfigSource("Secret team/ocm", data)


REFUSED = {
    "is empty": raw(b"# hunter2\n"),
    "base64-encoded twice": raw(b"hunter2"),
    "has no type": raw(b"password: hunter2"),
    "invalid YAML": raw(b"password: 'hunter2"),
    "begins with '\\*'": raw(b"password: *hunter2"),
    "limit of 1 MiB": raw(b"#" * MIB + b"hunter2"),
    "limit of 200": raw(b"hunter2: " + b"[" * 300),
    "use Credentials/v1": with_credential({"type": "hunter2"}),
    "line break": with_credential({"type": "OCICredentials", "accessToken": "hunter2\nX: y"}),
    "write OCIRegistry": source(consumers(consumer("me", type="OciRegistry"))),
    "write http.config": source(http(type="HTTP.config.ocm.software")),
    "has no identity": source(consumers({"credentials": []})),
    "hostname without scheme": source(consumers(consumer("me", hostname="me:hunter2@r.example"))),
    "path has an unfinished": source(consumers(consumer("me", path="[hunter2"))),
    "1,000 registry identities": source(consumers(*(consumer("", port=n) for n in range(1, 1002)))),
    "use DockerConfig/v1": source(docker_repository(type="hunter2")),
    "must be the JSON": source(docker_repository(dockerConfig='{"auths": hunter2}')),
    "100 Docker configs": source(*[docker_repository(dockerConfig="{}")] * 101),
    "controller's disk": source(docker_repository(dockerConfigFile="/hunter2")),
    "--allow-local-paths": source(docker_repository()),
    "base64 of USER:PASSWORD": pull_secret({"https://me:hunter2@r.example": {"auth": "hunter2"}}),
    r"auths\[0\] must be a mapping": pull_secret({"hunter2": "hunter2"}),
    "1,000 registries": pull_secret({f"r{n}": {} for n in range(1001)}),
    "user or password": source(patterns(pattern("*", "me:hunter2@r.example"))),
    "unfinished '{'": source(patterns(pattern("{hunter2", "a"))),
    "runs backwards": source(patterns(pattern("[z-a]", "a"))),
    "limit of 1,024": source(patterns(pattern("a" * 1025, "a"))),
    "limit of 32,768": source(patterns(*[pattern("*a" * 500, "a")] * 33)),
    "1,000 resolvers": source(patterns(*[{}] * 1001)),
    "SemVer constraint": source(patterns(pattern("*", "a", versionConstraint="hunter2"))),
    "whole number": source(fallbacks(pattern("", "a", priority="hunter2"))),
    "not a duration": source(http(timeout="hunter2")),
    "needs a unit": source(http(timeout=30)),
    "not be negative": source(http(timeout="-1s")),
    "true or false": source(http(insecureSkipVerify="false")),
    "must be -1": source(http(retry={"maxRetries": -2})),
    "minWait above": source(http(retry={"minWait": "2s", "maxWait": "1s"})),
    "host:port as its key": source(http(hosts={"https://me:hunter2@r.example": {}})),
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_config_is_explained_without_quoting_it(message):
    with pytest.raises(ConfigError, match=message) as caught:
        parse_config([REFUSED[message]], allow_local_paths=False)
    assert str(caught.value).startswith("Secret team/")
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    "entry",
    [
        consumers(consumer("hunter2", path="a/*", port="1", scheme="https")),
        docker_repository(
            dockerConfig={"auths": {"r.example": login("me") | {"password": "hunter2"}}}
        ),
        patterns(pattern("{a,[b-c]}*", "r.example/hunter2", versionConstraint=">=1")),
        fallbacks(pattern("", "r.example/hunter2", prefix="a", priority=1)),
        http(timeout="1s", hosts={"hunter2:1": {"retry": {"maxRetries": 1, "minWait": "1s"}}}),
    ],
    ids=["consumers", "docker", "patterns", "fallbacks", "http"],
)
def test_damage_gives_a_usable_config_or_an_error_that_leaks_nothing(entry):
    inputs = [json.dumps(v).encode() for v in damaged_values(wrapped(entry), extra=["hunter2"])]
    inputs += damaged_bytes(source(entry).data, 400)
    refused = 0
    for data in inputs:
        try:
            config = parse(data)
        except ConfigError as error:
            assert "hunter" not in str(error)
            refused += 1
        else:
            assert config.repositories_for(REGISTRY, "a", "1.0.0")
            assert "hunter" not in repr(credentials_in(config, REGISTRY))
    assert 0 < refused < len(inputs)
