"""The server's ends of stdin and stdout.

The SDK's own would read and write in threads, which costs each call three hand-overs and cannot be interrupted.
"""

import os
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress

import anyio

from remote_bootstrap.descriptors import CHUNK


class Wire:
    """As much of a text file as `stdio_server` uses."""

    def __init__(self, incoming: int, outgoing: int) -> None:
        self._incoming = incoming
        self._outgoing = outgoing

    async def __aiter__(self) -> AsyncIterator[str]:
        pending = bytearray()
        while data := await self._read():
            pending += data
            if b"\n" in data:
                *lines, pending = pending.split(b"\n")
                for line in lines:
                    yield line.decode("utf-8-sig", "replace")

    async def write(self, text: str) -> None:
        view = memoryview(text.encode())
        while view:
            try:
                view = view[os.write(self._outgoing, view) :]
            except BlockingIOError:
                await anyio.wait_writable(self._outgoing)

    async def flush(self) -> None:
        pass

    async def _read(self) -> bytes:
        with suppress(PermissionError):  # epoll refuses files and /dev/null, which never block.
            await anyio.wait_readable(self._incoming)
        return os.read(self._incoming, CHUNK)


@contextmanager
def claim_stdio() -> Iterator[Wire]:
    """Within the block, what a local tool or its child prints goes to stderr, and what it reads is empty."""
    incoming, outgoing, was_blocking = os.dup(0), os.dup(1), os.get_blocking(1)
    with open(os.devnull, "rb") as null:
        os.dup2(null.fileno(), 0)
    os.dup2(2, 1)
    os.set_blocking(outgoing, os.isatty(outgoing))  # A client that is slow to read must not stall the links.
    try:
        yield Wire(incoming, outgoing)
    finally:
        sys.stdout.flush()
        os.set_blocking(outgoing, was_blocking)
        for number, saved in enumerate((incoming, outgoing)):
            os.dup2(saved, number)
            os.close(saved)
