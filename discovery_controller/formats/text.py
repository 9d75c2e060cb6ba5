"""Text as editors and shells really save it."""

import codecs

from discovery_controller.formats.errors import FormatError

# UTF-32 comes first: its little-endian mark begins with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


def decode_text(data: bytes) -> str:
    """Decode UTF-8, UTF-16 or UTF-32, marked or not, to text whose lines end in LF.

    A legacy code page is refused, since its bytes do not say which one it is.
    """
    encoding = _detect_encoding(data)
    try:
        return clean_text(data.decode(encoding))
    except UnicodeDecodeError as error:
        line = clean_text(data[: error.start].decode(encoding, "replace")).count("\n") + 1
    name = encoding.upper().removesuffix("-LE").removesuffix("-BE")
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


def _detect_encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # Our formats begin with an ASCII character, whose zero bytes give the encoding away.
    match [byte == 0 for byte in data[:4]]:
        case [True, True, True, False]:
            return "utf-32-be"
        case [False, True, True, True]:
            return "utf-32-le"
        case [True, False, *_]:
            return "utf-16-be"
        case [False, True, *_]:
            return "utf-16-le"
    return "utf-8"
