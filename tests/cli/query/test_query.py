import base64
import csv
import io
import json

import pytest
import yaml

from discovery_controller.ocm.storage.publish import write_ctf
from tests.cli.running import cli, cli_json, discovery, store
from tests.ocm.repository.reading import ocmconfig
from tests.ocm.scripted_registry import ScriptedRegistry, component
from tests.pipeline.catalogs import fan, labels, resource

SHOP = [
    component("x/shop", references=["x/web", "x/db"]),
    component(
        "x/web",
        labels=labels(tier="front"),
        resources=[
            resource("nginx", labels=labels(public="yes")),
            resource("chart", type="helmChart"),
        ],
    ),
    component("x/db", labels=labels(tier="back"), resources=[resource("postgres")]),
]
NAME = ("-c", "name=resource.name")


@pytest.fixture
def shop(tmp_path):
    return store(tmp_path / "shop", SHOP)


def names(*arguments, **options):
    return [
        record["name"] for record in cli_json("query", *arguments, *NAME, **options)["extracted"]
    ]


def ready(status):
    return status["conditions"][0]


def test_the_default_is_a_table_of_components_with_the_counts_beside_it(shop):
    result = cli("query", shop)

    assert result.stdout.splitlines() == [
        "COMPONENT  VERSION  RESOURCES  REFERENCES",
        "x/db       1.0.0    1          0",
        "x/shop     1.0.0    0          2",
        "x/web      1.0.0    2          0",
    ]
    assert result.stderr == "x/shop:1.0.0: 3 component versions, with 3 resources\n"


def test_selecting_resources_lists_them(shop):
    assert cli("query", shop, "--type", "helmChart", "-o", "csv").stdout.splitlines() == [
        "component,version,resource,type,address",
        "x/web,1.0.0,chart:1.0.0,helmChart,images.test/chart:1.0.0",
    ]


def test_an_empty_result_says_which_stage_emptied_it(shop):
    result = cli("query", shop, "--reference", "x/db", "--component-label", "tier=front")

    assert result.stdout == ""
    assert "3 component versions > 1 after the reference selector > 0 after the" in result.stderr
    assert "no components matched the component selector" in result.stderr


def test_json_and_yaml_hold_the_same_status(shop):
    as_json = cli_json("query", shop)
    as_yaml = yaml.safe_load(cli("query", shop, "-o", "yaml").stdout)

    for status in (as_json, as_yaml):
        del ready(status)["lastTransitionTime"]
    assert as_json == as_yaml
    assert ready(as_json)["message"] == "discovery succeeded with 3 results"
    assert (len(as_json["components"]), as_json["summary"]["counts"]["resources"]) == (3, 3)


def test_there_is_no_size_limit(tmp_path):
    ref = store(tmp_path, fan(3, labels=labels(big="x" * 2**20)))

    assert len(cli("query", ref, "-o", "json").stdout) > 3 * 2**20


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--reference", "x/db"], ["postgres"]),
        (["--reference", "name=ref-0"], ["nginx", "chart"]),
        (
            ["--reference-where", "identity.componentName.endsWith('b')"],
            ["postgres", "nginx", "chart"],
        ),
        (["--component", "x/web", "--resource", "chart"], ["chart"]),
        (["--component-label", "tier=back"], ["postgres"]),
        (["--resource-label", "public=yes"], ["nginx"]),
        (["--type", "helmChart", "--type", 'odd "one"'], ["chart"]),
        (
            ["--type", "ociImage", "--resource-where", "identity.name < 'o' || false // n"],
            ["nginx"],
        ),
    ],
)
def test_flags_select(shop, flags, expected):
    assert names(shop, *flags) == expected


def test_flags_narrow_the_file_and_add_columns_to_it(shop):
    spec = {
        "resourceSelector": {"expression": "resource.type == 'ociImage'"},
        "extract": {"byResources": {"of": "component.name"}},
    }
    flags = ("--resource-where", "identity.name != 'nginx'", *NAME)

    result = cli("query", shop, "-f", "-", *flags, "-o", "csv", input=json.dumps(discovery(spec)))

    assert result.stdout == "of,name\nx/db,postgres\n"


def test_a_record_stands_for_a_resource_only_if_a_column_reads_one(shop):
    column = ("query", shop, "--component", "x/web", "-c", "n=size(component.resources)")

    assert cli_json(*column)["extracted"] == [{"n": 2}]
    assert cli_json(*column, "--per", "resource")["extracted"] == [{"n": 2}] * 2


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        (["--component", "a", "--component", "b"], '"name" is already "a"'),
        (["--component-label", "tier"], 'takes a name, "=" and a value'),
        (["--component-where", ""], "is empty"),
        (["-c", "a=1", "-c", "a=2"], '"a" is already "1"'),
        (["--per", "resource"], "needs one"),
        (["--name", "images"], "needs --file"),
        (["--pipeline", "nowhere"], "module:function"),
        (["--config", "absent.yaml"], "does not exist"),
        (["-f", "absent.yaml"], "absent.yaml: No such file"),
    ],
)
def test_bad_usage_exits_with_2(shop, flags, problem):
    assert problem in cli("query", shop, *flags, code=2).stderr


def test_missing_null_and_nested_values_are_told_apart(shop):
    columns = ("-c", "gone=component.nothing", "-c", "null=null", "-c", "list=[1, 'a']")
    question = ("query", shop, "--component", "x/db", *columns)

    assert cli(*question).stdout.splitlines()[1].split() == ["-", "null", '[1,"a"]']
    assert cli(*question, "-o", "csv").stdout.splitlines()[1] == ',,"[1,""a""]"'


def test_a_failed_query_exits_with_1_and_still_prints_its_status(shop):
    question = ("query", shop, "-c", "n=1 / 0")

    status = cli_json(*question, code=1)

    assert [(each["type"], each["status"], each["reason"]) for each in status["conditions"]] == [
        ("Ready", "False", "ExtractFailed"),
        ("Stalled", "True", "ExtractFailed"),
    ]
    assert set(status) == {"conditions", "graphHash"}
    result = cli(*question, code=1)
    assert result.stdout == ""
    assert result.stderr.startswith('Error: ExtractFailed: extract field "n": line 1')


@pytest.mark.parametrize("absent", ["x/shop:9.9.9", "x/nothing"])
def test_an_absent_root_is_a_failed_query(shop, absent):
    status = cli_json("query", shop.replace("x/shop:1.0.0", absent), code=1)

    assert ready(status)["reason"] == "ResolutionFailed"
    assert absent in ready(status)["message"]


def test_an_unreadable_repository_or_ref_exits_with_2(tmp_path):
    (tmp_path / "broken.tgz").write_bytes(b"not an archive")
    (tmp_path / "a.yaml").write_text("meta: {}\ncomponent: [")

    assert "broken.tgz" in cli("query", f"{tmp_path}/broken.tgz//x/a:1", code=2).stderr
    assert "a.yaml:" in cli("tree", f"{tmp_path}//x/a", code=2).stderr
    assert "no such file" in cli("query", f"{tmp_path}/absent//x/a", code=2).stderr
    assert "REPOSITORY//COMPONENT" in cli("query", "x/a:1.0.0", code=2).stderr


@pytest.mark.parametrize("name", ["archive.tgz", "archive.tar", "directory"])
def test_an_archive_is_read_and_no_version_means_the_newest(tmp_path, name):
    write_ctf(
        tmp_path / name, [component("x/a", version) for version in ("1.9.0", "1.10.0", "1.2.0")]
    )

    assert cli_json("query", f"{tmp_path / name}//x/a")["summary"]["root"]["version"] == "1.10.0"


def test_with_several_roots_each_record_names_its_root(shop):
    web = shop.replace("x/shop:1.0.0", "x/web")
    question = ("query", shop, web, "--resource", "nginx", *NAME)

    status = cli_json(*question)

    roots = ["x/shop:1.0.0", "x/web:1.0.0"]
    assert status["extracted"] == [{"root": root, "name": "nginx"} for root in roots]
    assert [each["summary"]["counts"]["resolved"] for each in status["roots"]] == [3, 1]
    assert cli(*question, "-o", "csv").stdout == f"root,name\n{roots[0]},nginx\n{roots[1]},nginx\n"
    assert [each["root"] for each in cli_json("query", shop, web)["components"]][-2:] == roots


def test_the_root_field_overwrites_none_of_the_users_and_tells_mirrors_apart(shop, tmp_path):
    mirror = store(tmp_path / "mirror", SHOP)

    status = cli_json("query", shop, mirror, "--component", "x/db", "-c", "root='mine'")

    assert status["extracted"] == [{"_root": ref, "root": "mine"} for ref in (shop, mirror)]


def test_one_failed_root_fails_the_command_but_not_the_other_roots(shop):
    status = cli_json("query", shop.replace("1.0.0", "2.0.0"), shop, *NAME, code=1)

    assert ready(status)["status"] == "False"
    assert [ready(each)["status"] for each in status["roots"]] == ["False", "True"]
    assert len(status["extracted"]) == 3


def test_a_plugged_in_stage_applies(shop):
    result = cli("query", shop, "--pipeline", "tests.pipeline.plugins:reversed_names", "-o", "csv")

    assert result.stdout.split() == ["id", "x/web:1.0.0", "x/shop:1.0.0", "x/db:1.0.0"]


@pytest.fixture
def locked():
    with ScriptedRegistry() as registry:
        registry.add(*SHOP)
        registry.demand_basic({"ines": "hunter2"})
        yield registry


def test_credentials_come_from_docker_login_or_the_ocm_config(locked, tmp_path):
    ref = f"{locked.url}//x/shop"
    login = {"auths": {locked.host: {"auth": base64.b64encode(b"ines:hunter2").decode()}}}
    consumer = {
        "identity": {"type": "OCIRegistry", "hostname": "127.0.0.1", "port": str(locked.port)},
        "credentials": [
            {"type": "Credentials/v1", "properties": {"username": "ines", "password": "hunter2"}}
        ],
    }
    config = ocmconfig({"type": "credentials.config.ocm.software/v1", "consumers": [consumer]})
    for path, text in (("a/.docker/config.json", json.dumps(login)), ("b/.ocmconfig", config)):
        (tmp_path / path).parent.mkdir(parents=True)
        (tmp_path / path).write_text(text)

    assert "no credentials matched" in cli("query", ref, code=1).stderr
    assert len(names(ref, env={"HOME": str(tmp_path / "a")})) == 3
    assert len(names(ref, env={"HOME": str(tmp_path / "b")})) == 3
    assert len(names(ref, "--config", tmp_path / "b/.ocmconfig")) == 3


def test_several_roots_fetch_what_they_share_once():
    with ScriptedRegistry() as registry:
        registry.add(*SHOP)

        cli("query", f"{registry.url}//x/shop:1.0.0", f"{registry.url}//x/web:1.0.0")

        assert registry.count("manifest", "blob") == 2 * 3


def test_a_resolver_leads_from_a_folder_to_a_registry(tmp_path):
    with ScriptedRegistry() as registry:
        registry.add(*SHOP[1:])
        repository = {"type": "OCIRegistry", "baseUrl": registry.url}
        resolvers = [{"componentNamePattern": "x/{web,db}", "repository": repository}]
        config = tmp_path / "ocmconfig"
        config.write_text(
            ocmconfig({"type": "resolvers.config.ocm.software/v1alpha1", "resolvers": resolvers})
        )

        assert len(names(store(tmp_path / "local", SHOP[:1]), "--config", config)) == 3


HOSTILE = "\x1b]0;owned\x07\x1b[31m[bold]red[/bold]\x9b2J\u202e\r\nnext"


@pytest.mark.parametrize(
    "command",
    [
        ["query", "--type", "ociImage"],
        ["query", *NAME, "-o", "csv"],
        ["query", "-o", "json"],
        ["query", "-o", "yaml"],
        ["query", "-c", "n=int(resource.name)"],
        ["tree", "--resources"],
        ["why", "red"],
        ["diff", "{plain}"],
    ],
    ids=" ".join,
)
def test_descriptor_text_cannot_act_on_a_terminal(tmp_path, command):
    ref = store(tmp_path / "hostile", [component("x/a", resources=[resource(HOSTILE, HOSTILE)])])
    plain = store(tmp_path / "plain", [component("x/a")])
    arguments = [argument.format(plain=plain) for argument in command[1:]]

    result = cli(command[0], ref, *arguments, code=int("n=int(resource.name)" in command))

    output = (result.stdout_bytes + result.stderr_bytes).decode()
    assert "[bold]red[/bold]" in output
    assert not set(output) & set("\x1b\x07\x9b\u202e\r")


@pytest.mark.parametrize(("output", "load"), [("json", json.loads), ("yaml", yaml.safe_load)])
def test_escaping_loses_nothing_in_json_and_yaml(tmp_path, output, load):
    ref = store(tmp_path, [component("x/a", resources=[resource(HOSTILE)])])

    assert load(cli("query", ref, *NAME, "-o", output).stdout)["extracted"] == [{"name": HOSTILE}]


def test_csv_holds_no_formula_but_keeps_negative_numbers(tmp_path):
    texts = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\n=1", "\uff1d1"]
    ref = store(tmp_path, [component("x/a", resources=[*map(resource, texts), resource("a=b")])])

    result = cli("query", ref, *NAME, "-c", "@n=-1", "-o", "csv")

    assert list(csv.reader(io.StringIO(result.stdout))) == [
        ["name", "'@n"],
        *([f"'{text}", "-1"] for text in texts),
        ["a=b", "-1"],
    ]
