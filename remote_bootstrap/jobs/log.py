"""A job's output, in a file that wraps around so that it always holds the newest `limit` bytes."""

from __future__ import annotations

import os

from remote_bootstrap.descriptors import CHUNK

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable

# The file is one write longer than the limit, so a write in progress touches nothing that a reader counts on.
_SLACK = CHUNK


class LogWriter:
    """`publish` is told of each change, after the bytes are in the file."""

    def __init__(self, fd: int, limit: int, publish: Callable[[], None] = lambda: None) -> None:
        self.total = 0
        self.lost = 0
        """Bytes that the disk had no room for."""
        self._fd = fd
        self._size = limit + _SLACK
        self._publish = publish

    def write(self, data: bytes) -> None:
        view = memoryview(data)
        while view:
            position = self.total % self._size
            try:
                count = os.pwrite(self._fd, view[: min(_SLACK, self._size - position)], position)
                self.total += count
            except OSError:
                count = len(view)
                self.lost += count
            view = view[count:]
            self._publish()

    def close(self) -> None:
        os.close(self._fd)


def read_log(path: str, limit: int, total: Callable[[], int], offset: int, count: int) -> tuple[int, bytes]:
    """Up to `count` bytes from `offset`, or from the oldest that is left, and where they start."""
    size, end = limit + _SLACK, total()
    start = min(max(offset, end - limit), end)
    count = min(count, end - start)
    with open(path, "rb") as file:
        file.seek(start % size)
        data = file.read(min(count, size - start % size))
        file.seek(0)
        data += file.read(count - len(data))
    overwritten = max(0, total() - limit - start)
    return start + overwritten, data[overwritten:]
