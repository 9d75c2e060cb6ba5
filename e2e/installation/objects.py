"""Manifests for the tests."""

from discovery_controller.lifecycle.manifests.annotations import PREFIX

RBAC = "rbac.authorization.k8s.io"
HOLD = "test.example/hold"


def make(api_version, kind, name, *, namespace=None, steer=None, metadata=None, **content):
    """`steer` holds annotations by their short names."""
    metadata = {"name": name, **(metadata or {})}
    if namespace:
        metadata["namespace"] = namespace
    if steer:
        ours = {PREFIX + key: str(value) for key, value in steer.items()}
        metadata["annotations"] = metadata.get("annotations", {}) | ours
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **content}


def config_map(name, value="1", **options):
    return make("v1", "ConfigMap", name, data={"value": value}, **options)


def a_namespace(name, **options):
    return make("v1", "Namespace", name, **options)


def deployment(name, image="app:1", **options):
    template = {
        "metadata": {"labels": {"app": name}},
        "spec": {"containers": [{"name": "app", "image": image}]},
    }
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
    return make("apps/v1", "Deployment", name, spec=spec, **options)


def crd(group, kind="Widget", versions=("v1",), **options):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    plural = f"{kind.lower()}s"
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": [
            {"name": name, "served": True, "storage": name == versions[0], "schema": schema}
            for name in versions
        ],
    }
    name = f"{plural}.{group}"
    return make("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, spec=spec, **options)


def widget(group, name, version="v1", **options):
    return make(f"{group}/{version}", "Widget", name, **options)


def dead_api(group, **options):
    """Its Service does not exist, so the API server answers 503 without dialling anything."""
    spec = {
        "group": group,
        "version": "v1",
        "groupPriorityMinimum": 100,
        "versionPriority": 1,
        "insecureSkipTLSVerify": True,
        "service": {"namespace": "default", "name": "absent"},
    }
    return make("apiregistration.k8s.io/v1", "APIService", f"v1.{group}", spec=spec, **options)


def binding(kind, name, role, namespace, account="default", role_kind="ClusterRole"):
    return make(
        f"{RBAC}/v1",
        kind,
        name,
        roleRef={"apiGroup": RBAC, "kind": role_kind, "name": role},
        subjects=[{"kind": "ServiceAccount", "name": account, "namespace": namespace}],
    )


def annotated(obj, annotations):
    obj["metadata"]["annotations"] = obj["metadata"].get("annotations", {}) | annotations
    return obj


def hook(obj, events, *, weight=0, deleted=None):
    marks = {"helm.sh/hook": events, "helm.sh/hook-weight": str(weight)}
    return annotated(obj, marks | ({"helm.sh/hook-delete-policy": deleted} if deleted else {}))


def job(name, image="step:1", *, ends="Complete", ttl=None, **options):
    """With no nodes, the Job controller ends a Job that needs no Pod or is past its deadline."""
    pod = {"restartPolicy": "Never", "containers": [{"name": "step", "image": image}]}
    spec = {"template": {"spec": pod}} | ({} if ttl is None else {"ttlSecondsAfterFinished": ttl})
    spec |= {"Complete": {"completions": 0}, "Failed": {"activeDeadlineSeconds": 1}, None: {}}[ends]
    return make("batch/v1", "Job", name, spec=spec, **options)


def claim(name, size="1Gi", storage_class=None, **options):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
    spec |= {"storageClassName": storage_class} if storage_class else {}
    return make("v1", "PersistentVolumeClaim", name, spec=spec, **options)


def storage_class(name, mode="WaitForFirstConsumer"):
    fields = {"provisioner": "disks.example/zonal", "volumeBindingMode": mode}
    return make("storage.k8s.io/v1", "StorageClass", name, **fields)


def dead_webhook(namespace, operations, *, resources=("*",), groups=("*",), ca_bundle=None):
    """It guards one namespace. Its Service does not exist, so nothing is dialled."""
    config = {"service": {"namespace": namespace, "name": "absent"}}
    rule = {"apiGroups": list(groups), "apiVersions": ["*"], "resources": list(resources)}
    webhook = {
        "name": f"{namespace}.example.org",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": config | ({"caBundle": ca_bundle} if ca_bundle else {}),
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "rules": [rule | {"operations": list(operations), "scope": "Namespaced"}],
    }
    version = "admissionregistration.k8s.io/v1"
    return make(version, "ValidatingWebhookConfiguration", namespace, webhooks=[webhook])
