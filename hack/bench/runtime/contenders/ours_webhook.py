"""Our admission webhook: PORT CERT_DIR."""

import sys

from discovery_controller import runtime as rt
from discovery_controller.runtime.kinds.core_v1 import Pod

hooks = rt.Webhooks()


@hooks.default(Pod)
async def label(pod: Pod, request: rt.Admission[Pod]) -> None:
    pod.metadata.labels["seen"] = "true"


if __name__ == "__main__":
    serving = [
        f"--webhook-bind-address=127.0.0.1:{sys.argv[1]}",
        f"--webhook-cert-dir={sys.argv[2]}",
    ]
    sys.argv[1:] = ["run", "--metrics-bind-address=0", "--health-probe-bind-address=0", *serving]
    rt.main(name="bench", webhooks=hooks)
