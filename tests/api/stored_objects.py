"""Objects as each release left them on a real API server. The files are never edited."""

import json
from pathlib import Path

from discovery_controller import api

RELEASES = {
    path.stem: json.loads(path.read_bytes())
    for path in sorted(Path(__file__).with_name("stored").glob("*.json"))
}
OURS = {
    f"{release}-{stored['kind']}-{stored['metadata']['name']}": stored
    for release, objects in RELEASES.items()
    for stored in objects
    if stored["kind"] in api.__all__
}


def assert_holds_all_of(found, stored, path=""):
    """A later release may add fields, but may lose or change none."""
    if isinstance(stored, dict):
        for name, value in stored.items():
            assert name in found, f"{path}.{name} is lost"
            assert_holds_all_of(found[name], value, f"{path}.{name}")
    elif isinstance(stored, list):
        for number, (one, value) in enumerate(zip(found, stored, strict=True)):
            assert_holds_all_of(one, value, f"{path}[{number}]")
    else:
        assert found == stored, path
