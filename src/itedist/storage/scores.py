"""The score file of a cell: a ZIP archive of Parquet tables, so that all tables are written atomically.

The archive is followed by its SHA-256 digest, because ZIP's own checksums omit the list of members.
"""

import hashlib
import io
import zipfile
from pathlib import Path

import pandas as pd

from itedist.fileio import make_damaged_file_error, write_atomically

type ScoreTables = dict[str, pd.DataFrame]

_DIGEST_BYTES = hashlib.sha256().digest_size


def write_scores(path: Path, tables: ScoreTables) -> None:
    """Write each table as `<name>.parquet` in the archive at `path`."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, table in tables.items():
            archive.writestr(f"{name}.parquet", table.to_parquet(index=False))
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(buffer.getvalue() + hashlib.sha256(buffer.getvalue()).digest())


def read_scores(path: Path) -> ScoreTables:
    """Return the tables by name. Raise `InputError` if the file is damaged."""
    content = path.read_bytes()
    archive_bytes, digest = content[:-_DIGEST_BYTES], content[-_DIGEST_BYTES:]
    if hashlib.sha256(archive_bytes).digest() != digest:
        raise make_damaged_file_error(path)
    with zipfile.ZipFile(io.BytesIO(archive_bytes)) as archive:
        return {Path(name).stem: pd.read_parquet(io.BytesIO(archive.read(name))) for name in archive.namelist()}
