"""The stream that carries a file or a tree. Both ends run this code, in either direction.

The sender offers files in batches, and the receiver answers each batch with one byte a file: whether it wants it.
Folders and links go unasked, ahead of what they hold. An entry's path is one of a `Tree`.
"""

from __future__ import annotations

import os
import struct

from remote_bootstrap.descriptors import CHUNK
from remote_bootstrap.failures import Failure
from remote_bootstrap.names import escape

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Iterator, List, Tuple

    Batch = List[Tuple[str, int, int, int]]  # path, mode, size, mtime

FOLDER, LINK, FILE, OFFERS, END = range(5)
BATCH = 512
MAX_SKIPPED = 1000

_HEADER = struct.Struct("!BHHQqI")  # kind, mode, length of the path, size, mtime in seconds and nanoseconds
_OFFER = struct.Struct("!HQqI")  # mode, size, mtime
_SECOND = 10**9
_MAX_PATHS = BATCH << 16


def broken(problem: str) -> Failure:
    return Failure("FS_BAD_TRANSFER", f"the transfer was stopped: {problem}")


class Tally:
    """What one end has seen. `on_change` is called as bytes move."""

    def __init__(self, on_change: Callable[[Tally], None] | None = None) -> None:
        self.files = self.unchanged = self.bytes = self.total_bytes = 0
        self.skipped: list[str] = []
        self._on_change = on_change

    def moved(self, size: int) -> None:
        self.bytes += size
        if self._on_change:
            self._on_change(self)

    def skip(self, path: str, reason: str) -> None:
        if len(self.skipped) < MAX_SKIPPED:
            self.skipped.append(f"{escape(path[1:])}: {reason}")

    def summary(self) -> dict[str, Any]:
        return {"files": self.files, "unchanged": self.unchanged, "bytes": self.bytes, "skipped": self.skipped}


class Channel:
    """Buffers both ways over blocking `read` and `write`, so that small files share packets."""

    def __init__(self, read: Callable[[], bytes], write: Callable[[bytes], None], can_read: Callable[[], bool]) -> None:
        self._read, self._write, self._can_read = read, write, can_read
        self._inbox, self._position = b"", 0
        self._outbox: list[bytes] = []
        self._unsent = 0

    @property
    def has_input(self) -> bool:
        return self._position < len(self._inbox) or self._can_read()

    def put(self, data: bytes) -> None:
        self._outbox.append(data)
        self._unsent += len(data)
        if self._unsent >= CHUNK:
            self.flush()

    def put_entry(self, kind: int, path: str = "", mode: int = 0, size: int = 0, mtime_ns: int = 0) -> None:
        name = os.fsencode(path)
        self.put(_HEADER.pack(kind, mode & 0o777, len(name), size, *divmod(mtime_ns, _SECOND)) + name)

    def put_offers(self, batch: Batch) -> None:
        """The entry's size is that of the paths, each ended by a NUL. A row of facts for each follows them."""
        paths = os.fsencode("".join([offer[0] + "\0" for offer in batch]))
        rows = [_OFFER.pack(mode, size, mtime // _SECOND, mtime % _SECOND) for _, mode, size, mtime in batch]
        self.put_entry(OFFERS, size=len(paths))
        self.put(b"".join([paths, *rows]))

    def flush(self) -> None:
        if self._unsent:
            self._write(b"".join(self._outbox))
        self._outbox, self._unsent = [], 0

    def pieces(self, size: int) -> Iterator[bytes]:
        while size:
            if self._position == len(self._inbox):
                self._inbox, self._position = self._read(), 0
                if not self._inbox:
                    raise EOFError
            piece = self._inbox[self._position : self._position + size]
            self._position += len(piece)
            size -= len(piece)
            yield piece

    def take(self, size: int) -> bytes:
        end = self._position + size
        if end > len(self._inbox):
            return b"".join(self.pieces(size))
        self._position = end
        return self._inbox[end - size : end]

    def take_entry(self) -> tuple[int, str, int, int, int]:
        """Kind, path, mode, size and mtime. The path cannot lead out of the tree."""
        kind, mode, length, size, seconds, nanoseconds = _HEADER.unpack(self.take(_HEADER.size))
        path = _legal(os.fsdecode(self.take(length)))
        if kind > END or nanoseconds >= _SECOND:
            raise broken("the other side sent a malformed entry")
        return kind, path, mode & 0o777, size, seconds * _SECOND + nanoseconds

    def take_offers(self, length: int) -> Batch:
        """What follows an `OFFERS` entry whose size is `length`."""
        if length > _MAX_PATHS or (text := self.take(length)).count(0) > BATCH:
            raise broken("the other side offered too many files at once")
        paths = os.fsdecode(text).split("\0")[:-1]
        rows = _OFFER.iter_unpack(self.take(len(paths) * _OFFER.size))
        return [(_legal(path), row[0], row[1], row[2] * _SECOND + row[3]) for path, row in zip(paths, rows)]


def _legal(path: str) -> str:
    closed = path + "/"
    if closed[0] != "/" or "//" in closed or "/./" in closed or "/../" in closed or "\0" in path:
        raise broken(f"the other side sent the illegal name {path[:200]!r}")
    return path
