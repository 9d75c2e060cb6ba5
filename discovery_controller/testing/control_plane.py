"""A real etcd and kube-apiserver on loopback."""

import base64
import json
import secrets
import ssl
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from discovery_controller.formats.json_types import Json
from discovery_controller.testing.admin import Admin, Manifest
from discovery_controller.testing.errors import KubectlError, RequestError
from discovery_controller.testing.http import exchange
from discovery_controller.testing.ports import LOOPBACK, free_port, reserved_port
from discovery_controller.testing.process import Process
from discovery_controller.testing.programs import find_program, find_programs
from discovery_controller.testing.waiting import eventually

if TYPE_CHECKING:
    from discovery_controller.runtime import Manager, Webhooks

_REGISTRATION_SECONDS = 1.0
_FRONT_PROXY_NAME = "front-proxy-client"
_CONTROLLERS = (
    "garbage-collector-controller",
    "namespace-controller",
    "clusterrole-aggregation-controller",
)


def _embedded(path: Path) -> str:
    return base64.b64encode(path.read_bytes()).decode()


class ControlPlane(Admin):
    """An API server with RBAC and aggregation, and no nodes. Runs inside a `with` block.

    `api_server_flags` come last on kube-apiserver's command line. All state is in a temporary
    directory, which is deleted when the block ends.
    """

    directory: Path
    """Holds the logs (`kube-apiserver.log`, `etcd.log`), keys and data."""
    kubeconfig: Path
    """The administrator's kubeconfig. It embeds all that it needs, so it can be copied."""
    ca_file: Path
    """The CA of the API server's certificate."""
    front_proxy_ca_file: Path
    """The CA of the client certificate that the API server shows to aggregated servers."""

    def __init__(self, *, api_server_flags: Sequence[str] = ()) -> None:
        self._extra_flags = list(api_server_flags)

    def __enter__(self) -> Self:
        etcd, self._api_server_program, self._kubectl = find_programs(
            ["etcd", "kube-apiserver", "kubectl"]
        )
        self._served = {}
        self._more_controllers: Sequence[str] = ()
        self._api_server: Process | None = None
        self._controller_manager: Process | None = None
        with ExitStack() as stack:
            temporary = tempfile.TemporaryDirectory(prefix="control-plane-")
            self.directory = Path(stack.enter_context(temporary))
            self.port = stack.enter_context(reserved_port())
            self._credential_flags = self._create_credentials()
            self._etcd = Etcd(etcd, self.directory, stack)
            stack.callback(self.stop_api_server)
            stack.callback(self.stop_controller_manager)
            self.start_api_server()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def url(self) -> str:
        return f"https://{LOOPBACK}:{self.port}"

    def kubectl(
        self,
        *args: str | Path,
        input: str | None = None,
        check: bool = True,
        kubeconfig: Path | None = None,
        timeout: float = 120,
    ) -> subprocess.CompletedProcess[str]:
        """Runs kubectl as the administrator, or as the user of `kubeconfig`.

        With `check`, a failure raises `KubectlError` with what kubectl printed.
        """
        command = [
            str(self._kubectl),
            f"--kubeconfig={kubeconfig or self.kubeconfig}",
            f"--cache-dir={self.directory / 'kubectl-cache'}",
            *map(str, args),
        ]
        done = subprocess.run(
            command, input=input or "", capture_output=True, encoding="utf-8", timeout=timeout
        )
        if check and done.returncode != 0:
            raise KubectlError(f"kubectl {' '.join(command[3:])}: {done.stderr.strip()}")
        return done

    def install_crds(self, manifests: Manifest | Iterable[Manifest]) -> None:
        """Applies CustomResourceDefinitions and waits until their kinds are served."""
        for crd in self.apply(manifests):
            self._wait_until_served(crd)
        if self._controller_manager is not None:
            # A running garbage collector would need up to a minute to notice the new kinds.
            self.stop_controller_manager()
            self.start_controller_manager(*self._more_controllers)

    @contextmanager
    def calling(self, webhooks: "Webhooks", manager: "Manager") -> Iterator[None]:
        """For the length of a `with` block, call `webhooks`, which `manager` is made to serve.

        Install the CRDs before, and run the manager inside the block.
        """
        pair, port = self._authority.server(), free_port()
        directory = Path(tempfile.mkdtemp(dir=self.directory))
        pair.certificate.rename(directory / "tls.crt")
        pair.key.rename(directory / "tls.key")
        webhooks.serve(manager, f"{LOOPBACK}:{port}", cert_dir=directory)

        def by_url(path: str) -> Json:
            return {"url": f"https://{LOOPBACK}:{port}{path}", "caBundle": _embedded(self.ca_file)}

        crds = self.request("GET", self.path("apiextensions.k8s.io/v1", "CustomResourceDefinition"))
        with ExitStack() as undo:
            for crd in crds["items"]:
                crd |= {"apiVersion": crds["apiVersion"], "kind": "CustomResourceDefinition"}
                if (converting := webhooks._with_conversion(crd, by_url)) is not crd:
                    self.patch(crd, {"spec": {"conversion": converting["spec"]["conversion"]}})
                    undo.callback(self.patch, crd, {"spec": {"conversion": None}})
            for each in self.apply(webhooks._configurations(manager.name, by_url, ["kube-system"])):
                undo.callback(self.delete, each)
            # The API server reads them through a watch, and has no way to say that it has.
            time.sleep(_REGISTRATION_SECONDS)
            yield
        time.sleep(_REGISTRATION_SECONDS)

    def create_namespace(self, prefix: str = "test") -> str:
        """Creates a namespace with a new name, and returns the name."""
        body = {"metadata": {"generateName": f"{prefix}-"}}
        return str(self.request("POST", "/api/v1/namespaces", body)["metadata"]["name"])

    def user_kubeconfig(self, name: str, *, groups: Sequence[str] = ()) -> Path:
        """A kubeconfig with a client certificate for a user who has only what RBAC grants."""
        pair = self._authority.client(name, groups)
        return self._write_kubeconfig(
            {
                "client-certificate-data": _embedded(pair.certificate),
                "client-key-data": _embedded(pair.key),
            }
        )

    def service_account_token(self, namespace: str, name: str) -> str:
        """A day's token for a service account, which is created if it does not exist."""
        if self.get("v1", "ServiceAccount", name, namespace=namespace) is None:
            account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}
            self.apply(account, namespace=namespace)
        path = self.path("v1", "ServiceAccount", name, namespace=namespace)
        reply = self.request("POST", f"{path}/token", {"spec": {"expirationSeconds": 86_400}})
        return str(reply["status"]["token"])

    def service_account_kubeconfig(self, namespace: str, name: str) -> Path:
        """A kubeconfig with `service_account_token`, and the account's namespace as its own."""
        token = self.service_account_token(namespace, name)
        return self._write_kubeconfig({"token": token}, namespace)

    def start_controller_manager(self, *controllers: str) -> None:
        """Starts garbage collection, namespace deletion and ClusterRole aggregation, if off.

        `controllers` adds others of kube-controller-manager's, such as `job-controller`.
        """
        if self._controller_manager is not None:
            if set(controllers) <= set(self._more_controllers):
                return
            self.stop_controller_manager()
        self._more_controllers = controllers
        command = [
            str(find_program("kube-controller-manager")),
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={','.join((*_CONTROLLERS, *controllers))}",
            f"--service-account-private-key-file={self._account_key}",
            "--leader-elect=false",
            f"--bind-address={LOOPBACK}",
            "--secure-port=0",
            "--kube-api-qps=500",
            "--kube-api-burst=1000",
        ]
        log_file = self.directory / "kube-controller-manager.log"
        self._controller_manager = Process(command, log_file=log_file)
        # It has no health endpoint without a port, so wait until it collects an orphan.
        name = f"orphan-{secrets.token_hex(4)}"
        owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "absent", "uid": name}
        metadata = {"name": name, "namespace": "kube-public", "ownerReferences": [owner]}
        self.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
        self._controller_manager.wait_until(
            lambda: self.get("v1", "ConfigMap", name, namespace="kube-public") is None
        )

    def stop_controller_manager(self) -> None:
        if self._controller_manager is not None:
            self._controller_manager.kill()
            self._controller_manager = None

    def start_api_server(self) -> None:
        """Starts the API server, if it is stopped, on its old port and with its old data."""
        if self._api_server is not None:
            return
        command = [
            str(self._api_server_program),
            f"--etcd-servers={self._etcd.url}",
            f"--bind-address={LOOPBACK}",
            f"--advertise-address={LOOPBACK}",
            f"--secure-port={self.port}",
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=10.0.0.0/24",
            # A loopback address cannot be an endpoint, and nothing creates default accounts.
            "--endpoint-reconciler-type=none",
            "--disable-admission-plugins=ServiceAccount",
            *self._credential_flags,
            *self._extra_flags,
        ]
        self._api_server = Process(command, log_file=self.directory / "kube-apiserver.log")
        self._api_server.wait_until(self._is_ready)

    def stop_api_server(self) -> None:
        """Kills the API server, as a crash would. etcd keeps the data."""
        if self._api_server is not None:
            self._api_server.kill()
            self._api_server = None

    def restart_api_server(self) -> None:
        self.stop_api_server()
        self.start_api_server()

    def compact_etcd(self) -> int:
        """Drops etcd's history, and returns the oldest revision that is left.

        The API server's watch cache keeps some history of its own: to expire every older
        resource version, also restart it, or start it with `--watch-cache=false`.
        """
        return self._etcd.compact()

    def _is_ready(self) -> bool:
        try:
            self.request("GET", "/readyz")
            for namespace in ("default", "kube-system", "kube-public"):
                self.request("GET", f"/api/v1/namespaces/{namespace}")
        except RequestError:
            return False
        return True

    def _wait_until_served(self, crd: Json) -> None:
        def established() -> bool:
            stored = self.get(crd["apiVersion"], crd["kind"], crd["metadata"]["name"]) or {}
            conditions = stored.get("status", {}).get("conditions") or []
            assert any(
                (found["type"], found["status"]) == ("Established", "True") for found in conditions
            ), f"{crd['metadata']['name']} is not established: {conditions}"
            return True

        eventually(established)
        spec = crd["spec"]
        for version in spec["versions"]:
            if version["served"]:
                served = f"{spec['group']}/{version['name']}", spec["names"]["kind"]
                self._served.pop(served, None)
                self._resource(*served)

    def _create_credentials(self) -> list[str]:
        from discovery_controller.testing import certificates

        self._authority = certificates.Authority(self.directory, "cluster-ca")
        front_proxy = certificates.Authority(self.directory, "front-proxy-ca")
        self.ca_file = self._authority.certificate
        self.front_proxy_ca_file = front_proxy.certificate
        self._tls = ssl.create_default_context(cafile=self.ca_file)
        self.token = secrets.token_hex(16)
        self.kubeconfig = self._write_kubeconfig({"token": self.token})
        tokens = certificates.write_private(
            self.directory / "tokens.csv", f"{self.token},admin,admin,system:masters\n".encode()
        )
        account_key = self._account_key = self._authority.client("service-accounts").key
        serving, proxy_client = self._authority.server(), front_proxy.client(_FRONT_PROXY_NAME)
        return [
            f"--tls-cert-file={serving.certificate}",
            f"--tls-private-key-file={serving.key}",
            f"--client-ca-file={self.ca_file}",
            f"--token-auth-file={tokens}",
            f"--service-account-issuer={self.url}",
            f"--service-account-key-file={account_key}",
            f"--service-account-signing-key-file={account_key}",
            f"--requestheader-client-ca-file={self.front_proxy_ca_file}",
            f"--requestheader-allowed-names={_FRONT_PROXY_NAME}",
            "--requestheader-username-headers=X-Remote-User",
            "--requestheader-group-headers=X-Remote-Group",
            "--requestheader-extra-headers-prefix=X-Remote-Extra-",
            f"--proxy-client-cert-file={proxy_client.certificate}",
            f"--proxy-client-key-file={proxy_client.key}",
        ]

    def _write_kubeconfig(self, user: Json, namespace: str = "default") -> Path:
        from discovery_controller.testing.certificates import write_private

        cluster = {"server": self.url, "certificate-authority-data": _embedded(self.ca_file)}
        context = {"cluster": "local", "user": "local", "namespace": namespace}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "local", "cluster": cluster}],
            "users": [{"name": "local", "user": user}],
            "contexts": [{"name": "local", "context": context}],
            "current-context": "local",
        }
        path = self.directory / f"kubeconfig-{secrets.token_hex(4)}"
        return write_private(path, json.dumps(config, indent=2).encode())


class Etcd:
    """One member on loopback, which runs until `stack` closes."""

    def __init__(self, program: Path, directory: Path, stack: ExitStack) -> None:
        self._port = stack.enter_context(reserved_port())
        self.url = f"http://{LOOPBACK}:{self._port}"
        peer_url = f"http://{LOOPBACK}:{stack.enter_context(reserved_port())}"
        command = [
            str(program),
            f"--data-dir={directory / 'etcd'}",
            f"--listen-client-urls={self.url}",
            f"--advertise-client-urls={self.url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
            "--unsafe-no-fsync",
            # A lone member still waits for one election before it serves.
            "--heartbeat-interval=20",
            "--election-timeout=200",
        ]
        process = stack.enter_context(Process(command, log_file=directory / "etcd.log"))
        process.wait_until(lambda: exchange(self._port, "/health").code == 200)

    def compact(self) -> int:
        """Drops all history before the current revision, which is returned."""
        revision = self._call("range", {"key": "AA=="})["header"]["revision"]
        try:
            self._call("compaction", {"revision": revision, "physical": True})
        except RequestError as error:
            if "has been compacted" not in str(error):
                raise
        return int(revision)

    def _call(self, name: str, arguments: dict[str, Any]) -> Any:
        body = json.dumps(arguments).encode()
        reply = exchange(self._port, f"/v3/kv/{name}", method="POST", body=body)
        if reply.code != 200:
            raise RequestError(f"etcd {name}: {reply.body.decode(errors='replace')}", reply.code)
        return json.loads(reply.body)
