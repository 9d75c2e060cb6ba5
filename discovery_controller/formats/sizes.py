"""Byte counts as messages print them."""

KIB = 1024
MIB = 1024 * KIB
GIB = 1024 * MIB


def format_size(size: int) -> str:
    """Return "16 MiB" for a whole number of units, and the exact byte count otherwise."""
    for unit, name in ((GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")):
        if size and size % unit == 0:
            return f"{size // unit} {name}"
    return f"{size:,} bytes"
