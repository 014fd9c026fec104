"""Files that several processes may write, and that any of them may be killed while writing."""

import itertools
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl

ROTATE_BYTES = 256 * 2**20


def append_lines(path: Path, lines: bytes, rotate_bytes: int) -> None:
    """Add all of `lines`, or none. A file that would pass `rotate_bytes` is set aside first."""
    path.parent.mkdir(parents=True, exist_ok=True)
    while True:
        with FileIO(path, "a+") as file, _locked(file):
            if not _is_still_at(file, path):
                continue  # another process set it aside while we waited for the lock
            size = os.fstat(file.fileno()).st_size
            if not (size and lines and size + len(lines) > rotate_bytes):
                _append(file, size, lines)
                return
            if sys.platform == "win32":
                file.close()  # an open file cannot be renamed there
            _set_aside(path)


def _append(file: FileIO, size: int, lines: bytes) -> None:
    if size and lines:
        file.seek(size - 1)
        if file.read(1) != b"\n":  # a killed writer left half a line, so start a new one
            lines = b"\n" + lines
    try:
        rest = memoryview(lines)
        while rest:
            rest = rest[file.write(rest) :]
    except OSError:
        with suppress(OSError):
            file.truncate(size)
        raise


class Snapshot:
    """A file that is replaced whole, and that never replaces another writer's."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._claim: FileIO | None = None

    def replace(self, content: bytes) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        temporary = self._path.with_name(f".{self._path.name}.{os.getpid()}-{id(self):x}.tmp")
        try:
            temporary.write_bytes(content)
            if self._claim is None:
                self._claim_name()
            temporary.replace(self._path)
        finally:
            temporary.unlink(missing_ok=True)

    def release(self) -> None:
        if self._claim:
            self._claim.close()

    def _claim_name(self) -> None:
        """If a running process holds the name, take another. A finished run's file is set aside."""
        self._claim = FileIO(self._path.with_name(f".{self._path.name}.lock"), "a")
        if _is_held_by_another(self._claim):
            self._path = _unused_name(self._path)
        else:
            with suppress(FileNotFoundError):
                _set_aside(self._path)


def _is_held_by_another(file: FileIO) -> bool:
    """Take the file's lock if it is free."""
    try:
        if sys.platform == "win32":
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError | PermissionError)
    return False


def _set_aside(path: Path) -> None:
    path.rename(_unused_name(path))


def _unused_name(path: Path) -> Path:
    """The names made here sort by age, and before `path` itself."""
    stem = f"{path.stem}.{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}"
    names = (f"{stem}-{count:04}-{os.getpid()}{path.suffix}" for count in itertools.count())
    return next(unused for name in names if not (unused := path.with_name(name)).exists())


def _is_still_at(file: FileIO, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except FileNotFoundError:
        return False


@contextmanager
def _locked(file: FileIO) -> Iterator[None]:
    if sys.platform == "win32":
        yield
        return
    with suppress(OSError):  # some network file systems have no locks
        fcntl.flock(file, fcntl.LOCK_EX)
    try:
        yield
    finally:
        with suppress(OSError):  # closing is not enough: a forked child may share the file
            fcntl.flock(file, fcntl.LOCK_UN)
