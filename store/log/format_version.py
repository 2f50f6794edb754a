"""The versions of the stored format, and the header that names one.

Format 2 adds event types, and fields whose defaults are what format 1 implied. One decoder
therefore reads both, and the migration only replaces the header, in the transaction of the first
append. A format that changes a field must convert older records in `log.record_in` and
`jsonlines.from_line`.
"""

import re

from ...engine.errors import BirchlogError

FORMAT = 2
HEADER_BYTES = 32


def encode_header(version: int = FORMAT) -> bytes:
    """Return the value of key 0 in a log of format `version`."""
    return f"birchlog format {version}".encode().ljust(HEADER_BYTES)


def decode_header(header: bytes) -> int | None:
    """Return the format that a value of key 0 names, or None if it is not a header."""
    match = re.match(rb"birchlog format ([1-9]\d{0,8})\b", header)
    return int(match[1]) if match else None


def refuse_newer(subject: object, version: int) -> None:
    """Raise BirchlogError if `subject`, a project or backup, has a format from a later release."""
    if version > FORMAT:
        raise BirchlogError(
            f"{subject} is of a newer format ({version}) than this birchlog reads ({FORMAT}), and "
            "was left untouched. Upgrade birchlog."
        )
