"""Searches that the command and the page must answer alike, on the product that Go copied."""

_ARM64 = "71d0505d46023e1e4731d53ff6250c22391636fbfc7d3d2a28f6663b284b661e"

FINDS_THE_WEB_COMPONENT = [
    "agent-arm64",
    "http://127.0.0.1:15731/images/agent-arm64:1.0.0",
    f"mirror.example/renamed:latest@sha256:{_ARM64}",
    _ARM64[:8],
    "acme.org/web 1.0.0",
    "WEB v1.0.0",
    "10000000",
]
