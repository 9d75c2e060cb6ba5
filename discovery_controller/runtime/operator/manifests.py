"""The objects that run an operator in a cluster."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.manager.manager import Manager
from discovery_controller.runtime.objects.rbac import Permission, grant, policy_rules
from discovery_controller.runtime.objects.resource import Key

WEBHOOK_PORT = 9443
CERTIFICATES = "/etc/webhook"
_NAME = "app.kubernetes.io/name"


@dataclass(frozen=True, slots=True)
class Workload:
    """One operator in one namespace. Its account, Deployment and main role have its name."""

    name: str
    namespace: str

    @property
    def account(self) -> Key:
        return Key(self.namespace, self.name)

    @property
    def webhook_service(self) -> Key:
        return Key(self.namespace, f"{self.name}-webhooks")

    def labelled(self, document: Json) -> Json:
        metadata = document["metadata"]
        labels = {_NAME: self.name, **metadata.get("labels", {})}
        return document | {"metadata": metadata | {"labels": labels}}

    def own_namespace(self) -> Json:
        # Enforcement only looks at Pods. `warn` tells whoever applies a Deployment that would fail.
        levels = {
            f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")
        }
        metadata = {"name": self.namespace, "labels": levels}
        return self.labelled({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})

    def service_account(self) -> Json:
        return self._object("v1", "ServiceAccount", self.name)

    def grant(
        self, name: str, permissions: Iterable[Permission], namespace: str = ""
    ) -> list[Json]:
        granted = grant(Key(namespace, name), policy_rules(permissions), self.account)
        return list(map(self.labelled, granted))

    def grants(self, permissions: Iterable[Permission]) -> list[Json]:
        # The Lease is not named in the rule, because each shard has one of its own.
        election = Manager.election_permissions()
        return [
            *self.grant(self.name, permissions),
            *self.grant(f"{self.name}-election", election, self.namespace),
        ]

    def metrics_service(self) -> Json:
        # Each replica has its own series, so there is nothing to balance.
        spec = {
            "clusterIP": "None",
            "publishNotReadyAddresses": True,
            "selector": {_NAME: self.name},
            "ports": [{"name": "metrics", "port": 8080, "targetPort": "metrics"}],
        }
        service = self._object("v1", "Service", f"{self.name}-metrics", spec=spec)
        service["metadata"]["labels"]["app.kubernetes.io/component"] = "metrics"
        return service

    def service_for_webhooks(self) -> Json:
        ports = [{"name": "https", "port": 443, "targetPort": "webhooks"}]
        spec = {"selector": {_NAME: self.name}, "ports": ports}
        return self._object("v1", "Service", self.webhook_service.name, spec=spec)

    def certificate(self) -> list[Json]:
        """What has cert-manager issue the webhooks' certificate."""
        name = self.webhook_service.name
        spec = {
            "secretName": name,
            "dnsNames": [f"{name}.{self.namespace}.svc"],
            "issuerRef": {"name": name},
        }
        return [
            self._object("cert-manager.io/v1", "Issuer", name, spec={"selfSigned": {}}),
            self._object("cert-manager.io/v1", "Certificate", name, spec=spec),
        ]

    def disruption_budget(self) -> Json:
        spec = {
            "maxUnavailable": 1,
            # A replica that crashes in a loop must not hold up a node's drain.
            "unhealthyPodEvictionPolicy": "AlwaysAllow",
            "selector": {"matchLabels": self._pods},
        }
        return self._object("policy/v1", "PodDisruptionBudget", self.name, spec=spec)

    def deployment(
        self,
        image: str,
        *,
        arguments: Sequence[str] = (),
        memory: tuple[str, str] = ("128Mi", "512Mi"),
        scratch: str = "16Mi",
        webhooks: bool = False,
        mounted_certificate: bool = False,
    ) -> Json:
        """`memory` is the request and the limit, and `scratch` the size of /tmp."""
        container = _container(image, arguments, memory)
        # Python loads TLS keys only from files. In memory, they never reach the node's disk.
        volumes: list[Json] = [
            {"name": "tmp", "emptyDir": {"medium": "Memory", "sizeLimit": scratch}}
        ]
        if webhooks:
            container["ports"].append({"name": "webhooks", "containerPort": WEBHOOK_PORT})
            # The Service calls only ready Pods, and the caches may need a conversion to sync.
            container["readinessProbe"]["httpGet"]["path"] += "?exclude=informers"
        if mounted_certificate:
            container["args"].append(f"--webhook-cert-dir={CERTIFICATES}")
            mount = {"name": "certificate", "mountPath": CERTIFICATES, "readOnly": True}
            container["volumeMounts"].append(mount)
            volumes.append(
                {"name": "certificate", "secret": {"secretName": self.webhook_service.name}}
            )
        spread = {
            "maxSkew": 1,
            "topologyKey": "kubernetes.io/hostname",
            "whenUnsatisfiable": "ScheduleAnyway",
            # Counting the Pods that a rollout replaces could put both new ones on one node.
            "matchLabelKeys": ["pod-template-hash"],
            "labelSelector": {"matchLabels": self._pods},
        }
        pod = {
            "serviceAccountName": self.name,
            # Service links would set variables that are read as flags.
            "enableServiceLinks": False,
            # Running reconciles get 25 s; then Events are flushed and the Lease is released.
            "terminationGracePeriodSeconds": 40,
            "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
            "topologySpreadConstraints": [spread],
            "containers": [container],
            "volumes": volumes,
        }
        spec = {
            "replicas": 2,
            "strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}},
            "selector": {"matchLabels": self._pods},
            "template": {"metadata": {"labels": self._pods}, "spec": pod},
        }
        return self._object("apps/v1", "Deployment", self.name, spec=spec)

    @property
    def _pods(self) -> Json:
        return {_NAME: self.name, "app.kubernetes.io/instance": self.name}

    def _object(self, api_version: str, kind: str, name: str, **fields: object) -> Json:
        metadata = {"name": name, "namespace": self.namespace}
        return self.labelled(
            {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}
        )


def _container(image: str, arguments: Sequence[str], memory: tuple[str, str]) -> Json:
    def probe(path: str, period: int, timeout: int) -> Json:
        request = {"path": path, "port": "probes"}
        return {"httpGet": request, "periodSeconds": period, "timeoutSeconds": timeout}

    return {
        "name": "manager",
        "image": image,
        "args": ["run", "--leader-elect", *arguments],
        "ports": [
            {"name": "metrics", "containerPort": 8080},
            {"name": "probes", "containerPort": 8081},
        ],
        "startupProbe": probe("/healthz", 2, 2) | {"failureThreshold": 60},
        "livenessProbe": probe("/healthz", 20, 5),
        "readinessProbe": probe("/readyz", 5, 5),
        # No CPU limit: throttling would delay the renewal of the Lease.
        "resources": {
            "requests": {"cpu": "200m", "memory": memory[0]},
            "limits": {"memory": memory[1]},
        },
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
    }
