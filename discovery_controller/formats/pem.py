"""PEM blocks with their headers, which `cryptography` does not read for a type of our own."""

import base64
from dataclasses import dataclass, field

from discovery_controller.formats.errors import FormatError
from discovery_controller.formats.text import decode_text


@dataclass(frozen=True, slots=True)
class PemBlock:
    kind: str
    headers: dict[str, str] = field(repr=False)
    content: bytes = field(repr=False)


def read_pem(data: bytes) -> list[PemBlock]:
    """Return the blocks in order. Indentation and text between blocks are ignored."""
    blocks = []
    lines = enumerate(map(str.strip, decode_text(data).split("\n")), 1)
    for number, begin in lines:
        if not (begin.startswith("-----BEGIN ") and begin.endswith("-----")):
            continue
        kind = begin.removeprefix("-----BEGIN ").removesuffix("-----")
        end = f"-----END {kind}-----"
        headers: dict[str, str] = {}
        body: list[str] = []
        for _, line in lines:
            if line == end:
                break
            name, colon, value = line.partition(":")
            if colon:
                headers[name] = value.strip()
            else:
                body.append(line)
        else:
            raise FormatError("the PEM block has no END line", number)
        try:
            blocks.append(PemBlock(kind, headers, base64.b64decode("".join(body), validate=True)))
        except ValueError:
            raise FormatError("the PEM block is not base64", number) from None
    return blocks
