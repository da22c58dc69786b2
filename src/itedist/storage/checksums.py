"""The SHA-256 checksum of a whole Parquet file, stored in the file's own key-value metadata.

It covers every byte except its own digits. Parquet's page checksums omit the page headers and the footer.
"""

import hashlib
import os
from pathlib import Path
from typing import BinaryIO

from itedist.fileio import make_damaged_file_error

_LABEL = "itedist.sha256"
_DIGIT_COUNT = 64
# The label is in both the key and the value, so that damage to one copy does not look like a file without a checksum.
PLACEHOLDER_METADATA = {_LABEL: f"{_LABEL}={'0' * _DIGIT_COUNT}"}
_TRAILER_BYTES = 8  # the footer's length as a 4-byte integer, then "PAR1"
_CHUNK_BYTES = 1 << 20


def write_checksum(path: Path) -> None:
    """Replace the digits of `PLACEHOLDER_METADATA` in the Parquet file at `path` by the file's checksum."""
    with path.open("rb+") as file:
        if (offset := _find_checksum_offset(file)) is None:
            raise ValueError(f"{path} has no metadata key {_LABEL!r}")
        checksum = _compute_checksum(file, offset)
        file.seek(offset)
        file.write(checksum)


def verify_checksum(path: Path) -> None:
    """Raise `InputError` if the Parquet file at `path` differs from its checksum. Older files have none, and pass."""
    with path.open("rb") as file:
        if (offset := _find_checksum_offset(file)) is not None:
            file.seek(offset)
            if file.read(_DIGIT_COUNT) != _compute_checksum(file, offset):
                raise make_damaged_file_error(path)


def _find_checksum_offset(file: BinaryIO) -> int | None:
    """Return the offset of the checksum's digits. The footer is searched, not parsed, because it may be damaged."""
    footer_end = file.seek(max(0, file.seek(0, os.SEEK_END) - _TRAILER_BYTES))
    footer_length = int.from_bytes(file.read(4), "little")
    footer_start = file.seek(max(0, footer_end - footer_length))
    label_index = file.read().rfind(_LABEL.encode())
    return None if label_index < 0 else footer_start + label_index + len(f"{_LABEL}=")


def _compute_checksum(file: BinaryIO, offset: int) -> bytes:
    """Return the hexadecimal digest of all bytes of `file` except the digits at `offset`."""
    digest = hashlib.sha256()
    file.seek(0)
    for start in range(0, offset, _CHUNK_BYTES):
        digest.update(file.read(min(_CHUNK_BYTES, offset - start)))
    file.seek(offset + _DIGIT_COUNT)
    digest.update(file.read())
    return digest.hexdigest().encode()
