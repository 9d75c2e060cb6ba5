"""Puts the shipped manifests on a control plane, and takes a module's objects off it again."""

from pathlib import Path

from discovery_controller.testing.admin import documents_of

ROOT = Path(__file__).parents[2]
MANIFESTS = ROOT / "manifests"
SYSTEM_NAMESPACE = "discovery-system"
SERVICE_ACCOUNT = "discovery-controller"


def install(plane):
    """Installs the CRDs."""
    plane.install_crds(MANIFESTS / "crds")
    plane.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": SYSTEM_NAMESPACE}})


def controller_kubeconfig(plane):
    """The identity that the controller runs as."""
    return plane.kubeconfig


def remove_our_objects(plane):
    """Leaves nothing that the next module's controller would reconcile and count."""
    for crd in documents_of(MANIFESTS / "crds"):
        spec = crd["spec"]
        api_version = f"{spec['group']}/{spec['versions'][0]['name']}"
        collection = plane.path(api_version, spec["names"]["kind"])
        for item in plane.request("GET", collection)["items"]:
            plane.delete(item)
            if item["metadata"].get("finalizers"):
                plane.patch(item, {"metadata": {"finalizers": None}})
    leases = plane.path("coordination.k8s.io/v1", "Lease", namespace=SYSTEM_NAMESPACE)
    plane.request("DELETE", leases)
