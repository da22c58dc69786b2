"""Atomic writes, directory listings, content hashes, and JSON files with a format version."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from itedist.exceptions import InputError

FORMAT_VERSION = 2  # of the files that a study stores
TEMPORARY_SUFFIX = ".unfinished"


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block exits without an exception."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}{TEMPORARY_SUFFIX}")
    try:
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file)
        temporary_path.replace(path)
    except OSError as error:
        raise OSError(error.errno, os.strerror(error.errno) if error.errno else str(error), str(path)) from error
    finally:
        temporary_path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write `text` to `path` atomically, as UTF-8."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def list_paths(directory: Path, pattern: str) -> list[Path]:
    """Return the sorted matches of the glob `pattern`, without the `._*` metadata files that macOS adds to a copy."""
    return sorted(path for path in directory.glob(pattern) if not path.name.startswith("._"))


def hash_file(path: Path) -> str:
    """Return the hexadecimal SHA-256 digest of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_versioned_json(path: Path) -> dict[str, Any]:
    """Read a JSON object, and check that this version supports its `format_version`."""
    try:
        content = json.loads(path.read_bytes())
        version = content["format_version"]
    except ValueError, KeyError, TypeError:
        raise make_damaged_file_error(path) from None
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(f"{path}: has format version {version}, from a newer itedist; upgrade to open it")
    return content


def format_versioned_json(content: dict[str, Any], indent: int | None = None) -> str:
    """Return `content` as JSON, with the current `format_version`."""
    return json.dumps({"format_version": FORMAT_VERSION} | content, indent=indent, ensure_ascii=False) + "\n"


def make_damaged_file_error(path: Path) -> InputError:
    return InputError(f"{path}: the file is damaged; delete it and run the study again")
