"""The record of the files that itedist wrote to a directory, which distinguishes them from the user's files."""

import hashlib
import json
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from pathlib import Path

from itedist.fileio import hash_file, list_paths, write_atomically, write_text


class OutputRecord:
    """Write a set of output files, record their hashes, and delete the stale outputs of an earlier run.

    Parameters
    ----------
    directory : Path
        The output directory. All other paths are relative to it.
    record_file : str
        The JSON file that maps each output to a list of SHA-256 hashes.
    patterns : collection of str
        Glob patterns that match every possible output. No other file is deleted, whatever the record lists.
    cache_directory : str, optional
        The directory in which `add_cached` keeps rendered files.
    list_unrecorded : callable, optional
        Given `directory`, returns the outputs of a release that kept no record. It is called only if some file
        matches `patterns` and `record_file` does not exist.
    """

    def __init__(
        self,
        directory: Path,
        record_file: str,
        patterns: Collection[str],
        *,
        cache_directory: str | None = None,
        list_unrecorded: Callable[[Path], list[str]] | None = None,
    ) -> None:
        self._directory, self._patterns, self._list_unrecorded = directory, patterns, list_unrecorded
        self._record_path = directory / record_file
        self._cache_directory = None if cache_directory is None else directory / cache_directory
        self._staged: dict[str, bytes] = {}
        self._used_cache_paths: set[Path] = set()

    def add(self, name: str, content: str | bytes) -> None:
        """Stage `content`, which `commit` writes to the file `name`."""
        self._staged[name] = content.encode("utf-8", "backslashreplace") if isinstance(content, str) else content

    def add_cached(self, names: Sequence[str], cache_key: str, render: Callable[[], Sequence[bytes]]) -> list[bytes]:
        """Stage and return the contents of `names`, calling `render` only if `cache_key` is not in the cache.

        `cache_key` must cover every input of `render`, and `names` must have distinct suffixes. The cache holds copies
        because Snakemake deletes a rule's outputs before it runs.
        """
        if self._cache_directory is None:
            raise ValueError("add_cached requires cache_directory; got None")
        digest = hashlib.sha256(cache_key.encode()).hexdigest()[:24]
        cache_paths = [self._cache_directory / f"{digest}{Path(name).suffix}" for name in names]
        if not all(path.exists() for path in cache_paths):
            for path, content in zip(cache_paths, render(), strict=True):
                with write_atomically(path) as temporary_path:
                    temporary_path.write_bytes(content)
        self._used_cache_paths.update(cache_paths)
        contents = [path.read_bytes() for path in cache_paths]
        self._staged.update(zip(names, contents, strict=True))
        return contents

    def commit(self) -> None:
        """Write the staged files, and delete unused cache entries and the unmodified outputs that were not staged.

        No file is replaced until all have been written to temporary files.
        """
        old_hashes = self.find_unmodified()
        new_hashes = {name: hashlib.sha256(content).hexdigest() for name, content in self._staged.items()}
        with ExitStack() as pending_writes:
            for name, content in self._staged.items():
                pending_writes.enter_context(write_atomically(self._directory / name)).write_bytes(content)
            # Record both versions first, so that an interrupted commit leaves no file unrecorded.
            self._write_record(old_hashes, new_hashes)
        for name in old_hashes.keys() - new_hashes.keys():
            (self._directory / name).unlink(missing_ok=True)
        if self._cache_directory is not None:
            for path in set(list_paths(self._cache_directory, "*")) - self._used_cache_paths:
                path.unlink()
        self._write_record(new_hashes)

    def find_unmodified(self) -> dict[str, str]:
        """Return the hash of each existing output that itedist wrote and that has not been modified since."""
        paths = (path for pattern in self._patterns for path in list_paths(self._directory, pattern) if path.is_file())
        hashes = {path.relative_to(self._directory).as_posix(): hash_file(path) for path in paths}
        if not self._record_path.exists():
            names = self._list_unrecorded(self._directory) if hashes and self._list_unrecorded else []
            return {name: hashes[name] for name in names}
        try:
            record = json.loads(self._record_path.read_bytes())
            if isinstance(record, list):  # a results directory of format 2 records names without hashes
                return {name: digest for name, digest in hashes.items() if name in record}
            return {name: digest for name, digest in hashes.items() if digest in record.get(name, [])}
        except ValueError, AttributeError, TypeError:  # a corrupt record identifies no file
            return {}

    def _write_record(self, *versions: dict[str, str]) -> None:
        """Write a record that accepts each file's hash from any of `versions`."""
        record: dict[str, list[str]] = {}
        for hashes in versions:
            for name, digest in hashes.items():
                record.setdefault(name, []).append(digest)
        write_text(self._record_path, json.dumps(record))
