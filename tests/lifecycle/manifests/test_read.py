import base64
import codecs
import gzip
import json

import pytest

from discovery_controller.formats.yaml.documents import dump_yaml
from discovery_controller.lifecycle import Manifest, ManifestError, read_manifests
from discovery_controller.lifecycle.manifests.read import MAX_OBJECTS, MAX_SOURCE_BYTES
from e2e.installation.objects import a_namespace, config_map, make
from tests.lifecycle.archives import tgz

A, B = config_map("a"), config_map("b")
ONE, OTHER = dump_yaml(A), dump_yaml(B)
BOTH = f"{ONE}---\n{OTHER}"
BARE = [{"metadata": each["metadata"], "data": each["data"]} for each in (A, B)]

ORDINARY = {
    "empty documents and comments": f"# top\n---\n---\n{ONE}---\n# nothing\n---\n{OTHER}---\n",
    "List": dump_yaml({"apiVersion": "v1", "kind": "List", "items": [A, B]}),
    "typed list": json.dumps({"apiVersion": "v1", "kind": "ConfigMapList", "items": BARE}),
    "JSON stream": f"{json.dumps(A, indent=2)}\n{json.dumps(B)}",
    "JSON array": json.dumps([A, B]),
    "CRLF and BOM": codecs.BOM_UTF8 + BOTH.replace("\n", "\r\n").encode(),
    "UTF-16": BOTH.encode("utf-16"),
    "exported": BOTH.replace("name: a", "name: a\n  uid: x\n  creationTimestamp: null"),
    "gzip": gzip.compress(BOTH.encode()),
    "tar": tgz({"b.yml": OTHER, "a.yaml": ONE}, "w"),
    "tgz": tgz({"d/a.json": json.dumps(A), "d/b.YAML": OTHER, "README.md": "{", "._a.yaml": "{"}),
    "files": {"2": OTHER.encode(), "1": ONE.encode()},
}


@pytest.mark.parametrize("form", ORDINARY)
def test_every_ordinary_form_gives_the_same_objects(form):
    assert [each.document() for each in read_manifests(ORDINARY[form])] == [A, B]


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ("a: [1\n", "line"),
        ("a: b: c\n", "line 8"),
        ("just words\n", "not an object"),
        ("apiVersion: v1\nmetadata: {name: x}\n", "kind is missing"),
        ("apiVersion: v1\nkind: Pod\nmetadata: {generateName: x-}\n", "generateName"),
        ("apiVersion: v1\nkind: Pod\nmetadata: {name: ../x}\n", "metadata.name must"),
        ("apiVersion: v1\nkind: Pod\nmetadata: {name: x, labels: {a: 1}}\n", "in quotes"),
        ("apiVersion: v1\nkind: List\nitems: [{}]\n", "item 1: apiVersion is missing"),
        (OTHER + dump_yaml(config_map("c")), "is a `---` missing"),
        (config_map("b", steer={"apply-order": 32768}), "-32768 to 32767"),
        (config_map("b", steer={"delete-policy": "keep"}), "orphan-on-apply"),
        (config_map("b", steer={"reapply-interval": "1d"}), "not a duration"),
        (config_map("b", steer={"status-hint": "conditions="}), "conditions=A;B"),
        (a_namespace("b", steer={"purge-order": 0}), "may not have"),
        ("apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n", "must be built"),
        ("apiVersion: v2\nname: chart\nversion: 1.0.0\n", "must be rendered"),
        ("{{- if .Values.on }}\na: b\n{{- end }}\n", "must be rendered"),
    ],
)
def test_a_bad_document_is_reported_with_its_number_and_cause(second, cause):
    with pytest.raises(ManifestError) as raised:
        read_manifests(f"{ONE}---\n{second if isinstance(second, str) else dump_yaml(second)}")
    assert str(raised.value).startswith("document 2 (line ")
    assert cause in str(raised.value)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (tgz({"a.yaml": ONE, "chart/Chart.yaml": ""}), "chart/Chart.yaml: a Helm chart must"),
        ({"kustomization.yaml": b""}, "a kustomization must be built"),
        (tgz({"d/a.yaml": "kind: ["}), "d/a.yaml, document 1"),
        (tgz({"a.yaml": ONE})[:-12], "truncated"),
        (gzip.compress(b" " * (MAX_SOURCE_BYTES + 1), 1), "limit of 64 MiB"),
        (json.dumps([A] * (MAX_OBJECTS + 1)), "limit of 2,000 objects"),
    ],
    ids=range(6),
)
def test_a_source_that_cannot_be_used_says_why(source, cause):
    with pytest.raises(ManifestError, match=cause):
        read_manifests(source)


def test_string_data_is_folded_and_a_secrets_values_are_never_shown():
    secret = make("v1", "Secret", "s", data={"a": "eA==", "b": "eA=="}, stringData={"a": "hunter2"})
    manifest = Manifest.of(secret)
    assert manifest.document()["data"] == {"a": base64.b64encode(b"hunter2").decode(), "b": "eA=="}
    assert "stringData" not in manifest.document()
    with pytest.raises(ManifestError, match="not base64") as raised:
        Manifest.of(make("v1", "Secret", "s", data={"a": "hunter2!"}))
    assert "hunter2" not in str(raised.value)


def test_policies_may_be_written_in_camel_case():
    steer = {"delete-policy": "OrphanOnApply", "update-policy": "default"}
    directives = Manifest.of(config_map("a", steer=steer)).directives
    assert (directives.delete_policy, directives.update_policy) == ("OrphanOnApply", None)
