"""Text as editors and shells really save it."""

import json

from discovery_controller.formats.errors import FormatError


def decode_text(data: bytes) -> str:
    """Decode UTF-8, UTF-16 or UTF-32, marked or not, to text whose lines end in LF.

    A legacy code page is refused, since its bytes do not say which one it is.
    """
    encoding = json.detect_encoding(data)
    try:
        return clean_text(data.decode(encoding))
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(encoding, "replace")
        line = clean_text(before).count("\n") + 1
    name = "UTF-" + encoding.split("-")[1]
    raise FormatError(f"the text is not valid {name}; save the file as UTF-8", line)


def clean_text(text: str) -> str:
    """Make line ends LF and drop byte order marks, also those left by joining two files."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "\ufeff" in text:
        text = text.lstrip("\ufeff").replace("\n\ufeff", "\n")
    return text


def shown(text: str, limit: int = 100) -> str:
    """Fit a user's or a server's text into a message: one line of bounded length."""
    return " ".join(text[:limit].split()) + ("..." if len(text) > limit else "")
