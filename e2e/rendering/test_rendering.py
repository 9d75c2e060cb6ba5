"""Stable renders, errors, kustomizations and limits."""

import pytest

from discovery_controller.testing import eventually
from discovery_controller.testing.programs import path_with
from e2e.installation.objects import RBAC, binding, config_map, hook, job, make
from e2e.installation.site import Site, as_text, phases
from e2e.rendering.sources import in_config_map, small_chart
from tests.lifecycle.archives import tgz

RANDOM = (
    "{apiVersion: v1, kind: Secret, metadata: {name: it}, stringData: {a: {{ randAlpha 20 }} }}"
)
SECRET = make("v1", "Secret", "it")


def test_a_restart_a_drift_check_and_a_patch_rotate_no_password(plane, start_controller):
    site = Site(plane)
    flags = "--controllers=installation", f"--namespace={site.namespace}"
    first = start_controller(*flags, env=path_with("helm"))
    source = in_config_map(site, small_chart(RANDOM))
    installation = site.install(source=source)
    password = site.read(SECRET)["data"]
    first.kill()

    # With no helm to be found, a new render would fail.
    start_controller(*flags, env={"PATH": path_with("kustomize")["PATH"].partition(":")[0]})
    site.delete(SECRET)
    site.request(installation)
    assert eventually(lambda: site.read(SECRET))["data"] == password
    patch = as_text([make("v1", "Secret", "it", metadata={"labels": {"a": "b"}})])
    site.install(source=source, kustomize={"patches": [{"patch": patch}]})
    assert (site.read(SECRET)["data"], site.read(SECRET)["metadata"]["labels"]["a"]) == (
        password,
        "b",
    )

    stored = make("v1", "Secret", f"render-{installation['metadata']['uid']}")
    site.patch(stored, {"stringData": {"output.xz": "edited"}})
    site.reaches(site.request(installation), "Error", "needs the program helm")
    site.install(config_map("plain"), name="other")
    site.uninstall(installation)
    site.gone(SECRET, stored)


def test_a_template_error_names_its_place_and_prunes_nothing(site):
    installation = site.install(source=in_config_map(site, small_chart(RANDOM)))
    in_config_map(site, small_chart("\n\n{{ .Values.no.such }}"))
    site.reaches(installation, "Error", "small/templates/it.yaml:3")
    in_config_map(site, small_chart("{apiVersion: v1, kind: Secret}"))
    site.reaches(installation, "Error", "small/templates/it.yaml, document 1")
    assert site.untouched(SECRET)


def test_lookup_sees_what_the_account_may_and_its_secrets_are_in_no_message(site):
    rules = [{"apiGroups": [""], "resources": ["secrets", "configmaps"], "verbs": ["*"]}]
    site.apply(make(f"{RBAC}/v1", "Role", "local", rules=rules))
    site.apply(binding("RoleBinding", "local", "local", site.namespace, "local", "Role"))
    site.apply(make("v1", "Secret", "given", stringData={"a": "hunter2"}))
    given = '(lookup "v1" "Secret" .Release.Namespace "given").data.a'

    def submit(template):
        source = in_config_map(site, small_chart(template))
        return site.submit(source=source, serviceAccountName="local")

    copy = (
        f"{{apiVersion: v1, kind: Secret, metadata: {{name: it}}, data: {{a: {{{{ {given} }}}} }}}}"
    )
    site.reaches(submit(copy), "Ready")
    assert site.read(SECRET)["data"] == {"a": "aHVudGVyMg=="}
    site.reaches(submit('{{ lookup "v1" "Secret" "kube-system" "" }}'), "Error", "is forbidden")
    site.reaches(submit(f'{{{{ {given} | b64dec | printf "no: %s" | fail }}}}'), "Error", "no: ***")


def test_an_overlay_is_built_and_patched(site):
    files = {
        "app-1.0/base/kustomization.yaml": "resources: [job.yaml]",
        "app-1.0/base/job.yaml": as_text([job("step")]),
        "app-1.0/prod/kustomization.yaml": "resources: [../base]\nnamePrefix: prod-",
        "app-1.0/plain/a.yaml": as_text([config_map("a")]),
        "app-1.0/plain/README.md": "# Not a manifest",
    }
    source = in_config_map(site, tgz(files))
    label = '[{"op": "add", "path": "/metadata/labels", "value": {"a": "b"}}]'
    changes = {
        "patches": [{"patch": label, "target": {"kind": "Job"}}],
        "images": [{"name": "step", "newName": "mirror.example/step"}],
    }
    site.install(source=source, path="./prod/", kustomize=changes)
    live = site.read(job("prod-step"))
    assert live["spec"]["template"]["spec"]["containers"][0]["image"] == "mirror.example/step:1"
    assert live["metadata"]["labels"]["a"] == "b"
    assert phases(site.install(source=source, path="plain")) == {"a": "Ready"}
    site.reaches(site.submit(source=source), "Error", "spec.path")
    site.reaches(site.submit(source=source, path="../prod"), "Error", "has no folder")


def test_images_are_replaced_in_hooks_of_one_name(site):
    hooks = [hook(job("step"), event) for event in ("pre-install", "post-install")]
    site.install(*hooks, config_map("a"), kustomize={"images": [{"name": "step", "newTag": "2"}]})
    assert site.runs() == ["step", "step"]
    assert site.read(job("step"))["spec"]["template"]["spec"]["containers"][0]["image"] == "step:2"


@pytest.mark.parametrize(
    ("template", "limit"),
    [
        ("{{ range until 99999 }}{{ range until 99999 }}{{ end }}{{ end }}", "limit of 8s"),
        ('{{ $a := "x" }}{{ range until 40 }}{{ $a = cat $a $a }}{{ end }}', "256 MiB of memory"),
    ],
)
def test_an_endless_template_fails_while_another_namespace_gets_ready(site, template, limit):
    endless = site.submit(source=in_config_map(site, small_chart(template)))
    neighbour = Site(site.plane)
    neighbour.install(source=in_config_map(neighbour, small_chart(RANDOM)))
    site.uninstall(site.reaches(endless, "Error", limit))


def test_dependents_come_after_and_go_before(site):
    needs = {"dependsOn": [{"name": "base"}]}
    app = site.reaches(site.submit(config_map("app"), name="app", **needs), "DependencyNotReady")
    assert app["status"]["waitingFor"] == ["Installation base"]
    base = site.install(config_map("base"), name="base")
    site.reaches(app, "Ready")
    site.blocked(base, "Installation app")
    site.uninstall(app)
    site.gone(base)
    own = [each for each in site.history(("v1", "ConfigMap")) if "kube" not in each]
    assert own == ["+base", "+app", "-app", "-base"]


def test_a_cycle_is_an_error_and_blocks_no_deletion(site):
    names = {"a": "b", "b": "c", "c": "a"}
    for name in names:
        site.install(config_map(name), name=name)
    cycle = [
        site.submit(config_map(n), name=n, dependsOn=[{"name": to}]) for n, to in names.items()
    ]
    site.reaches(cycle[0], "Error", "a > b > c > a")
    site.reaches(cycle[1], "Error", "b > c > a > b")
    for installation in cycle:
        site.delete(installation)
    site.gone(*cycle, *map(config_map, names))
