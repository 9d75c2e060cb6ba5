"""Made-up descriptors in their published form, with the gaps and nulls of real ones."""

from typing import Any

_KINDS = ("ociImage", "helmChart", "ociImage", "blob")


def resource(owner: int, number: int) -> dict[str, Any]:
    name, version = f"part-{number}", f"1.{owner % 13}.{number}"
    access = {"type": "ociArtifact", "imageReference": f"acme.test/s{owner}/{name}:{version}"}
    document: dict[str, Any] = {
        "name": name,
        "version": version,
        "type": _KINDS[number % 4],
        "relation": "external" if number % 3 else "local",
        "access": access if number % 4 != 3 else {"type": "localBlob", "size": 1024 * number},
    }
    if number % 2 == 0:
        document["digest"] = {"hashAlgorithm": "SHA-256", "value": f"{owner * 97 + number:064x}"}
    if number % 3 == 0:
        document["extraIdentity"] = {"os": "linux", "arch": "arm64" if number % 2 else "amd64"}
        document["labels"] = [
            {"name": "tier", "value": "gold"},
            {"name": "scan", "value": {"score": number + 0.5, "tags": ["a", "b"], "waiver": None}},
        ]
    return document


def descriptor(number: int, resources: int) -> dict[str, Any]:
    references = [
        {"name": f"to-{n}", "componentName": f"acme.test/service-{n}", "version": f"1.{n % 13}.0"}
        for n in (2 * number + 1, 2 * number + 2)
    ]
    component = {
        "name": f"acme.test/service-{number}",
        "version": f"1.{number % 13}.0",
        "provider": "acme",
        "creationTime": f"2025-{number % 12 + 1:02}-15T10:30:00Z",
        "repositoryContexts": [],
        "resources": [resource(number, n) for n in range(resources)] if number % 7 != 6 else None,
        "sources": [{"name": "code", "type": "git"}] if number % 3 == 1 else None,
        "componentReferences": references if number % 2 == 0 else None,
    }
    return {"meta": {"schemaVersion": "v2"}, "component": component}


def small_bindings() -> dict[str, Any]:
    """Every binding of every mode at once."""
    components = [descriptor(number, 4) for number in (0, 1, 6)]
    return {
        "components": components,
        "component": components[0]["component"],
        "resource": resource(0, 0),
        "identity": {"name": "part-0", "version": "1.0.0", "os": "linux", "empty": ""},
        "labels": {
            "tier": "gold",
            "count": 3,
            "ratio": 0.25,
            "stable": True,
            "none": None,
            "tags": ["b", "a", "b"],
            "ports": [443, 80],
            "mixed": [1, "a", None, True, [2], {"k": "v"}],
            "owner": {"team": "Zo\N{LATIN SMALL LETTER E WITH DIAERESIS}", "size": 4},
            "acme.test/zone": "eu",
        },
    }


def large_bindings() -> dict[str, Any]:
    return {"components": [descriptor(number, 20) for number in range(1000)]}
