"""Continue tokens. They name content and not a replica's state, so any replica honours them.

A token grants nothing: each page is authorized, and comes from the caller's own query.
"""

import base64
import re
from typing import NamedTuple

from discovery_controller.runtime.aggregated import StatusError

_FORM = re.compile(r"1 ([0-9a-f]{64}) (sha256:[0-9a-f]{64}) ([0-9]{1,12})")


class Token(NamedTuple):
    result_hash: str
    graph_hash: str
    """Tells a replica that sees another graph to check its tags before it says 410."""
    start: int

    def encode(self) -> str:
        text = f"1 {self.result_hash} {self.graph_hash} {self.start}"
        return base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")

    @classmethod
    def decode(cls, encoded: str) -> "Token":
        try:
            found = _FORM.fullmatch(base64.urlsafe_b64decode(encoded + "==").decode())
        except ValueError:
            found = None
        if found is None:
            raise invalid_token()
        return cls(found[1], found[2], int(found[3]))


def invalid_token() -> StatusError:
    return StatusError(400, "continue is not a token from this API: copy metadata.continue whole")
