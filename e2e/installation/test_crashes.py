"""The controller dies at each write of a run, and another takes over.

A first run counts the writes. Then each cut gets a namespace of its own, all are driven up to their
cut side by side, and one SIGKILL ends them together.
"""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from discovery_controller.lifecycle.ownership import OWNER, Owner
from discovery_controller.testing import eventually
from e2e.installation.objects import config_map, crd, hook, job, widget
from e2e.installation.proxy import proxied
from e2e.installation.site import Site, is_marked, phases, ready_condition

# A write that hangs keeps its worker, and here many do.
FLAGS = ("--controllers=installation", "--workers=100")
KEPT = config_map("kept", steer={"delete-policy": "orphan", "apply-order": 1})
STEP = config_map("step", steer={"purge-order": 2, "apply-order": 2})


def objects(site, version):
    fixed = config_map("fixed", version, immutable=True, steer={"update-policy": "recreate"})
    tasks = [
        job("task", f"task:{version}", ttl=0),
        hook(job("before", ttl=0), "pre-install,pre-upgrade,pre-delete", deleted="hook-succeeded"),
        hook(job("after"), "post-install,post-upgrade,post-delete"),
    ]
    return [crd(site.group), widget(site.group, f"widget-{version}"), fixed, KEPT, STEP, *tasks]


def new_site(plane):
    """With an object that bears the Installation's label and is none of its own."""
    site = Site(plane)
    cluster_id = plane.get("v1", "Namespace", "kube-system")["metadata"]["uid"]
    labels = {OWNER: Owner(f"{cluster_id}/{site.namespace}/set").label}
    site.apply(config_map("stranger", metadata={"labels": labels}))
    return site


def begin(site, run):
    if run == "delete":
        site.delete(site.installation)
    else:
        site.installation = site.submit(*objects(site, "1" if run == "apply" else "2"))


def has_ended(site, run):
    found = site.read(site.installation)
    if run == "delete":
        return found is None
    ready = ready_condition(found)
    current = ready.get("observedGeneration") == found["metadata"]["generation"]
    return current and ready["reason"] == "Ready"


def listed(site, path):
    items = site.plane.request("GET", path.format(f"namespaces/{site.namespace}"))["items"]
    return {item["metadata"]["name"]: item for item in items}


def check_installed(site, version):
    installation = site.reaches(site.installation, "Ready")
    config_maps = listed(site, "/api/v1/{}/configmaps")
    assert set(config_maps) == {"fixed", "kept", "stranger"}
    assert config_maps["fixed"]["data"] == {"value": version}
    assert set(listed(site, f"/apis/{site.group}/v1/{{}}/widgets")) == {f"widget-{version}"}
    assert Counter(phases(installation).values()) == {"Ready": 7, "Completed": 2}


def check_removed(site):
    site.gone(site.installation)
    config_maps = listed(site, "/api/v1/{}/configmaps")
    assert set(config_maps) - {"kept"} == {"stranger"}
    assert "kept" not in config_maps or not is_marked(config_maps["kept"])
    assert site.read(crd(site.group)) is None


@pytest.mark.parametrize("run", ["apply", "update", "delete"])
def test_a_kill_at_any_write_leaks_nothing_and_deletes_nothing_foreign(
    plane, start_controller, tmp_path, run
):
    writes, cuts = Counter(), {}

    def after(namespace, method, path):
        if method == "GET" or namespace not in cuts:
            return False
        writes[namespace] += 1
        return writes[namespace] == cuts[namespace]

    def drive(planned):
        sites = [new_site(plane) for _ in planned]
        if run != "apply":
            for site in sites:
                begin(site, "apply")
            for site in sites:
                site.reaches(site.installation, "Ready")
        for site, cut in zip(sites, planned, strict=True):
            cuts[site.namespace] = cut
            begin(site, run)
        # A run can take a status write less than the first did, and then ends before its cut.
        for site in sites:
            eventually(lambda site=site: site.namespace in proxy.cut_off or has_ended(site, run))
        return sites

    with proxied(plane, tmp_path, after) as (proxy, kubeconfig):
        controller = start_controller(*FLAGS, kubeconfig=kubeconfig)
        (uncut,) = drive([None])
        count = writes[uncut.namespace]
        assert count >= 6
        every_write = list(range(1, count + 1))
        sites = drive(every_write if run == "delete" else every_write * 2)
        assert len(proxy.cut_off) >= len(sites) - 4
        controller.kill()

    # Deleting with no controller up leaves only the stored inventory to go by.
    resumed, deleted = ([], sites) if run == "delete" else (sites[:count], sites[count:])
    for site in deleted:
        plane.delete(site.installation)
    start_controller(*FLAGS)
    for site in resumed:
        check_installed(site, "1" if run == "apply" else "2")
    for site in (*resumed, uncut):
        plane.delete(site.installation)
    for site in (*sites, uncut):
        check_removed(site)
    with ThreadPoolExecutor(len(sites)) as pool:
        runs = dict(zip(sites, pool.map(Site.runs, sites), strict=True))
    rollouts = ["before", "task", "after"] * (2 if run == "update" else 1)
    for site in deleted if run == "delete" else resumed:
        assert runs[site] == [*rollouts, "before", "after"], cuts[site.namespace]
    for site in deleted:
        assert Counter(runs[site]) <= Counter([*rollouts, "before", "after"]), cuts[site.namespace]


def test_an_instance_created_after_the_check_still_saves_its_type(
    plane, start_controller, tmp_path
):
    site, armed = Site(plane), []
    late = widget(site.group, "late")

    def after(namespace, method, path):
        if armed and path == f"/apis/{site.group}/v1/widgets":
            site.apply(armed.pop())

    with proxied(plane, tmp_path, after) as (_, kubeconfig):
        start_controller(*FLAGS, kubeconfig=kubeconfig)
        installation = site.install(crd(site.group))
        armed.append(late)
        site.blocked(installation, "late")
        assert site.untouched(crd(site.group), late)
        site.delete(late)
        site.gone(installation)
