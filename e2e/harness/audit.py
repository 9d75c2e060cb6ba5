"""A control plane that records who tried to write what, whether or not it succeeded."""

import base64
import json
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from discovery_controller.formats.yaml.documents import load_yaml
from e2e.harness.cluster import SYSTEM_NAMESPACE, controller_kubeconfig, install, new_control_plane
from e2e.harness.controller import ControllerProcess

_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    # Logged before the request is served, so a write is in the log before its effect shows.
    "omitStages": ["ResponseStarted", "ResponseComplete"],
    "rules": [
        {
            "level": "Metadata",
            "userGroups": [f"system:serviceaccounts:{SYSTEM_NAMESPACE}"],
            "verbs": ["create", "update", "patch", "delete", "deletecollection"],
        }
    ],
}


class Write(NamedTuple):
    resource: str
    name: str


def _token_id(kubeconfig):
    token = load_yaml(kubeconfig.read_bytes())["users"][0]["user"]["token"]
    return json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["jti"]


class AuditedCluster:
    def __init__(self, plane, directory, stack):
        self.plane = plane
        self._directory = directory
        self._stack = stack
        self._credentials = {}

    def start_controller(self, *flags):
        """Each gets a token of its own, which tells the replicas of one account apart."""
        kubeconfig = controller_kubeconfig(self.plane, *flags)
        log_file = self._directory / f"controller-{kubeconfig.name}.log"
        process = ControllerProcess(kubeconfig, *flags, log_file=log_file)
        self._credentials[process] = [f"JTI={_token_id(kubeconfig)}"]
        return self._stack.enter_context(process)

    def writes_of(self, process):
        *whole_lines, _ = (self._directory / "audit.log").read_text().split("\n")
        writes = []
        for event in map(json.loads, whole_lines):
            credential = event["user"]["extra"]["authentication.kubernetes.io/credential-id"]
            if credential == self._credentials[process]:
                target = event["objectRef"]
                resource = "/".join(filter(None, (target["resource"], target.get("subresource"))))
                writes.append(Write(resource, target.get("name", "")))
        return writes


@contextmanager
def audited_cluster(directory):
    (directory / "policy.json").write_text(json.dumps(_POLICY))
    flags = [
        f"--audit-policy-file={directory / 'policy.json'}",
        f"--audit-log-path={directory / 'audit.log'}",
    ]
    with new_control_plane(*flags) as plane, ExitStack() as stack:
        install(plane)
        yield AuditedCluster(plane, directory, stack)
