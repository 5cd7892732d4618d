"""Small descriptor chores that the helper and its resident processes share."""

from __future__ import annotations

import fcntl
import os
import select
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections import deque
    from typing import Any, Callable, Iterable, Iterator

CHUNK = 256 * 1024
_WIDE_PIPE = 1024 * 1024
_MAX_BUFFERS = 256
_SLICE = 64 * 1024  # A write holds the pipe's lock, on which its reader spins.
_F_SETPIPE_SZ = 1031
LIFTED = 16


def widen(fd: int) -> bool:
    """Let a pipe hold more than its 64 KiB. Anything that is not a pipe, or is over its quota, stays as it is."""
    try:
        return sys.platform == "linux" and bool(fcntl.fcntl(fd, _F_SETPIPE_SZ, _WIDE_PIPE))
    except OSError:
        return False


def read_ready(fd: int) -> bytes | None:
    """What can be read without waiting: `None` for nothing yet, `b""` at the end. A terminal ends with an error."""
    try:
        return os.read(fd, CHUNK)
    except BlockingIOError:
        return None
    except OSError:
        return b""


def read_buffered(fd: int) -> Iterator[bytes]:
    """What a pipe holds now. It stops after as much as one can hold, since a writer may keep filling it."""
    left = _WIDE_PIPE
    while left > 0:
        data = read_ready(fd)
        if not data:
            return
        left -= len(data)
        yield data


def read_again(fd: int) -> bytearray:
    """The whole of a table in /proc, as it is now."""
    table = bytearray()
    while part := os.pread(fd, _SLICE, len(table)):
        table += part
    return table


def half_close(fd: int) -> None:
    """Tell the reader of a socket that no more is coming. For a pipe, closing it says that."""
    import socket

    try:
        connection = socket.socket(fileno=fd)
        try:
            connection.shutdown(socket.SHUT_WR)
        finally:
            connection.detach()
    except OSError:
        pass


def write_all(fd: int, data: bytes) -> None:
    """It waits for room, even if `fd` does not block."""
    view = memoryview(data)
    while view:
        try:
            view = view[os.write(fd, view) :]
        except BlockingIOError:
            select.select([], [fd], [])


def write_slice(fd: int, data: memoryview) -> int:
    return os.write(fd, data[:_SLICE])


def write_ready(fd: int, unsent: deque[Any], write_large: Callable[[int, memoryview], int] = write_slice) -> None:
    """Write as much of `unsent` as fits without waiting, and take that out of it."""
    try:
        while unsent:
            small: list[Any] = []
            for part in unsent:
                if len(part) > _SLICE or len(small) == _MAX_BUFFERS:
                    break
                small.append(part)
            written = os.writev(fd, small) if small else write_large(fd, memoryview(unsent[0]))
            while written and written >= len(unsent[0]):
                written -= len(unsent.popleft())
            if written:
                unsent[0] = memoryview(unsent[0])[written:]
    except BlockingIOError:
        pass


def readable(fds: Iterable[int], timeout: float | None) -> list[int]:
    """Like `select`, which cannot take a descriptor above 1023."""
    poll = select.poll()
    for fd in fds:
        poll.register(fd, select.POLLIN)
    return [fd for fd, _ in poll.poll(None if timeout is None else min(max(timeout, 0), 86400) * 1000)]


def lift(fd: int) -> int:
    """Move `fd` above the numbers that children are given, so that setting those up cannot overwrite it."""
    lifted = fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, LIFTED)
    os.close(fd)
    return lifted


def occupy_low_numbers() -> None:
    """Every descriptor that this process gets from now on is as high as `lift` would put it."""
    while (fd := os.dup(0)) < LIFTED:
        pass
    os.close(fd)


def silence(*fds: int) -> None:
    null = lift(os.open(os.devnull, os.O_RDWR))
    for fd in fds:
        os.dup2(null, fd)
    os.close(null)


def keep_only(targets: dict[int, int]) -> None:
    """In a forked child: give each target number its descriptor, and close every other above 2."""
    for target, fd in targets.items():
        os.dup2(fd, target)
    start = 3
    for target in (*sorted(target for target in targets if target > 2), max(map(int, os.listdir("/dev/fd"))) + 1):
        if start < target:
            os.closerange(start, target)
        start = target + 1


def close_all(fds: Iterable[int]) -> None:
    for fd in fds:
        os.close(fd)
