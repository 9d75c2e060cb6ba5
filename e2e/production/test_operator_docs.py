"""The examples and tables of the operator's pages."""

import re
import shutil
import subprocess
import sys

from discovery_controller.cli.run.command import parse_flags, run
from discovery_controller.concurrency import limits
from e2e.harness.manifests import MANIFESTS, ROOT, container_of, flags_of, kustomize, of_kind
from e2e.harness.manual import examples, page


def test_the_table_of_flags_has_every_flag_with_its_default():
    rows = dict(re.findall(r"^\| `(--[\w-]+)` \| (.*?) ?\|", page("operations.md"), re.MULTILINE))
    assert list(rows) == [option.opts[0] for option in run.params]
    for option in run.params:
        if option.show_default:
            assert rows[option.opts[0]] == (
                "off" if option.default == "0" else f"`{option.default}`"
            )


def test_the_kustomization_of_the_install_sets_the_image_and_a_flag(tmp_path):
    shutil.copytree(MANIFESTS, tmp_path / "manifests")
    (tmp_path / "deploy").mkdir()
    (tmp_path / "deploy/kustomization.yaml").write_text(examples("operations.md", "yaml")[0])

    [deployment] = of_kind(kustomize(tmp_path / "deploy"), "Deployment")

    assert container_of(deployment)["image"] in page("operations.md")
    assert parse_flags(*flags_of(deployment)).allowed_registries == ("registry.example",)


def test_the_network_policy_and_the_quota_are_valid(cluster):
    manifests = "---\n".join(examples("tenancy.md", "yaml"))
    arguments = ("--dry-run=server", "--validate=strict", "--warnings-as-errors", "--filename=-")
    assert len(cluster.kubectl("apply", *arguments, input=manifests).stdout.splitlines()) == 2


def test_every_reason_that_the_controller_expects_is_explained(controller):
    outcomes = controller.metrics().matching("discovery_controller_outcomes_total")
    reasons = {sample.labels["reason"] for sample in outcomes}
    explained = page("troubleshooting.md") + page("metrics.md")
    assert "PayloadTooLarge" in reasons
    assert {reason for reason in reasons if f"`{reason}`" not in explained} == set()


def test_the_example_tests_pass_in_a_project_of_their_own(tmp_path):
    (tmp_path / "test_example.py").write_text(examples("write/testing.md", "python")[0])
    done = subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True)
    assert b"2 passed" in done.stdout, done.stdout.decode()


def test_the_table_of_limits_has_every_limit():
    rows = [each for each in vars(limits).values() if isinstance(each, limits.Limit)]
    cells = (("any" if cell == limits.ANY else str(cell) for cell in row) for row in rows)
    assert "".join(f"| {' | '.join(row)} |\n" for row in cells) in page("tenancy.md")


def test_every_object_of_our_kinds_in_the_manual_is_valid(cluster):
    pages = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]
    blocks = [
        block
        for each in pages
        for block in re.findall(r"^```yaml\n(.*?)^```", each.read_text(), re.MULTILINE | re.DOTALL)
        if re.search(r"^apiVersion: (delivery\.ocm|lifecycle\.)", block, re.MULTILINE)
    ]
    arguments = ("--dry-run=server", "--validate=strict", "--filename=-")
    assert (
        len(cluster.kubectl("apply", *arguments, input="---\n".join(blocks)).stdout.splitlines())
        > 8
    )
