"""Puts the shipped manifests on a control plane, and takes a module's objects off it again."""

import re

from discovery_controller.testing import ControlPlane
from discovery_controller.testing.admin import documents_of
from discovery_controller.testing.ports import LOOPBACK
from e2e.harness.manifests import MANIFESTS, of_kind

SYSTEM_NAMESPACE = "discovery-system"
SERVICE_ACCOUNT = "discovery-controller"

# The directories of manifests/components, and the flags that need their rights.
_OPT_INS = {
    "installation": r"--controllers[= ]\S*\b(installation|all)\b",
    "deployer": r"--deployer-service-account",
    "subresources": r"--subresource-bind-address",
}


def new_control_plane(*flags):
    """It calls a Service's endpoints, so a real manifest never makes it dial a cluster address."""
    return ControlPlane(api_server_flags=["--enable-aggregator-routing=true", *flags])


def loopback_service(namespace, name, port, *, service_port=443, port_name="https"):
    """A Service, and the EndpointSlice that leads it to a port of this machine."""
    metadata = {"namespace": namespace, "name": name}
    service = {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": metadata,
        "spec": {"ports": [{"name": port_name, "port": service_port}]},
    }
    endpoints = {
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {**metadata, "labels": {"kubernetes.io/service-name": name}},
        # A slice of type IPv4 may not hold a loopback address.
        "addressType": "FQDN",
        "endpoints": [{"addresses": [LOOPBACK], "conditions": {"ready": True}}],
        "ports": [{"name": port_name, "port": port}],
    }
    return [service, endpoints]


def install(plane):
    """Installs the CRDs, and the controller's namespace, account and rights."""
    plane.install_crds(MANIFESTS / "crds")
    files = ("namespace.yaml", "service-account.yaml", "rbac.yaml")
    plane.apply(MANIFESTS / "default" / file for file in files)


def controller_kubeconfig(plane, *flags):
    """The shipped service account, with the rights that the manifests give to these flags."""
    command_line = " ".join(map(str, flags))
    opt_ins = [name for name, flag in _OPT_INS.items() if re.search(flag, command_line)]
    # An account apart, or one test's opt-in would hide a right that the default install lacks.
    account = "-".join([SERVICE_ACCOUNT, *opt_ins])
    if opt_ins:
        directories = ["default", *(f"components/{name}" for name in opt_ins)]
        grant_to(plane, account, (MANIFESTS / each / "rbac.yaml" for each in directories))
    return plane.service_account_kubeconfig(SYSTEM_NAMESPACE, account)


def grant_to(plane, account, manifests):
    """Gives the roles and bindings among `manifests` to another account, as copies."""
    documents = list(documents_of(manifests))
    roles = of_kind(documents, "Role", "ClusterRole")
    bindings = of_kind(documents, "RoleBinding", "ClusterRoleBinding")
    copied = {role["metadata"]["name"] for role in roles}
    for binding in bindings:
        binding["subjects"] = [{**subject, "name": account} for subject in binding["subjects"]]
        if binding["roleRef"]["name"] in copied:
            binding["roleRef"]["name"] += f"-for-{account}"
    for document in roles + bindings:
        document["metadata"]["name"] += f"-for-{account}"
    plane.apply(roles + bindings)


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
