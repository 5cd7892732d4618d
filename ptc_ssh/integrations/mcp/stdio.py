"""The server's ends of stdin and stdout.

The SDK's own would read and write in threads, which costs each call three hand-overs and cannot be interrupted.
"""

import asyncio
import os
import sys
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self

import anyio
import mcp_types as types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage

from ptc_ssh.link import codec
from remote_bootstrap.descriptors import CHUNK, write_ready

_VALUE = "structuredContent"


def as_reply(result: dict[str, Any]) -> dict[str, Any]:
    """What a handler returns for a tool's result. Its value passes the SDK as text, which spares it two slow walks."""
    packed = {_VALUE: {"json": codec.dumps(result[_VALUE]).decode()}} if _VALUE in result else {}
    return {**result, **packed, "resultType": "complete"}


async def serve_on_stdio(server: Server[Any]) -> None:
    """Until the client closes stdin."""
    with _claimed() as (stdin, stdout):
        outgoing = _Outgoing(stdout)
        async with stdio_server(_lines(stdin), outgoing) as (incoming, refusals), refusals:  # type: ignore[arg-type]
            await server.run(incoming, outgoing, server.create_initialization_options())
        await outgoing.flush()


async def _lines(fd: int) -> AsyncIterator[str]:
    pending = bytearray()
    while True:
        with suppress(PermissionError):  # epoll refuses files and /dev/null, which never block.
            await anyio.wait_readable(fd)
        if not (data := os.read(fd, CHUNK)):
            return
        pending += data
        if b"\n" in data:
            *lines, pending = pending.split(b"\n")
            for line in lines:
                yield line.decode("utf-8-sig", "replace")


class _Outgoing:
    """The stream that the server sends on, and the text file to which `stdio_server` writes its refusals."""

    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._unsent: deque[Any] = deque()
        self._turn = asyncio.Lock()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        pass

    async def send(self, item: SessionMessage) -> None:
        message = item.message
        if isinstance(message, types.JSONRPCResponse) and _VALUE in message.result:
            result = codec.dumps({**message.result, _VALUE: codec.Verbatim(message.result[_VALUE]["json"])})
            envelope = message.model_dump_json(exclude={"result"}).encode()
            self._unsent.append(b'%b,"result":%b}\n' % (envelope[:-1], result))
        else:
            await self.write(message.model_dump_json(by_alias=True, exclude_unset=True) + "\n")
        await self.flush()

    async def write(self, text: str) -> None:
        self._unsent.append(text.encode())

    async def flush(self) -> None:
        """If this is cancelled within a message, the next sends the rest first."""
        async with self._turn:
            try:
                write_ready(self._fd, self._unsent)
                while self._unsent:
                    await anyio.wait_writable(self._fd)
                    write_ready(self._fd, self._unsent)
            except ConnectionError:  # The client has gone, and its end of stdin will say so.
                self._unsent.clear()

    async def aclose(self) -> None:
        """It does not flush: the SDK calls it on a signal too, when the client may not be reading."""


@contextmanager
def _claimed() -> Iterator[tuple[int, int]]:
    """Within the block, what a local tool or its child prints goes to stderr, and what it reads is empty."""
    incoming, outgoing, was_blocking = os.dup(0), os.dup(1), os.get_blocking(1)
    with open(os.devnull, "rb") as null:
        os.dup2(null.fileno(), 0)
    os.dup2(2, 1)
    os.set_blocking(outgoing, os.isatty(outgoing))  # A client that is slow to read must not stall the links.
    try:
        yield incoming, outgoing
    finally:
        sys.stdout.flush()
        os.set_blocking(outgoing, was_blocking)
        for number, saved in enumerate((incoming, outgoing)):
            os.dup2(saved, number)
            os.close(saved)
