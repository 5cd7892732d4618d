"""A process's streams, as anyio byte streams, and joined to this process's own."""

import asyncio
import os

import anyio
import anyio.to_thread
from anyio.abc import ByteReceiveStream, ByteSendStream, ByteStream

from ptc_ssh.link.call import Call
from remote_bootstrap import descriptors
from remote_bootstrap.processes.collect import Tail


class Reader(ByteReceiveStream):
    """While it is not read, the process waits. It ends when the process closes it or exits."""

    def __init__(self, call: Call, port: int) -> None:
        self._call = call
        self._port = port
        self._chunk = b""
        self._position = 0
        self._closed = False

    async def receive(self, max_bytes: int = descriptors.CHUNK) -> bytes:
        if self._closed:
            raise anyio.ClosedResourceError
        if self._position >= len(self._chunk):
            self._chunk, self._position = await self._call.read(self._port), 0
            if not self._chunk:
                raise anyio.EndOfStream
        start, self._position = self._position, self._position + max_bytes
        return self._chunk[start : self._position]

    async def aclose(self) -> None:
        """Throw the rest away."""
        self._closed = True
        self._call.on_data(self._port, lambda _: None)


class Writer(ByteSendStream):
    """What is sent after the process has stopped reading is dropped."""

    def __init__(self, call: Call, port: int) -> None:
        self._call = call
        self._port = port
        self._ended = False

    async def send(self, item: bytes) -> None:
        if self._ended:
            raise anyio.ClosedResourceError
        await self._call.write(self._port, bytes(item))

    async def aclose(self) -> None:
        if not self._ended:
            self._ended = True
            self._call.end(self._port)


class Duplex(ByteStream):
    def __init__(self, call: Call, port: int) -> None:
        self._reader, self._writer = Reader(call, port), Writer(call, port)

    async def receive(self, max_bytes: int = descriptors.CHUNK) -> bytes:
        return await self._reader.receive(max_bytes)

    async def send(self, item: bytes) -> None:
        await self._writer.send(item)

    async def send_eof(self) -> None:
        await self._writer.aclose()

    async def aclose(self) -> None:
        await self._writer.aclose()
        await self._reader.aclose()


async def copy_own_stdin(call: Call, port: int) -> None:
    """Descriptor 0 is shared with other processes, so it stays blocking and is read only when ready."""
    try:
        while not call.done and (data := await _read_stdin()):
            await call.write(port, data)
            await asyncio.sleep(0)
    except OSError:  # Closed, or not ours to read: the process sees its end.
        pass
    call.end(port)


async def _read_stdin() -> bytes:
    try:
        await anyio.wait_readable(0)
    except PermissionError:  # epoll refuses files and /dev/null, which never block.
        pass
    return os.read(0, descriptors.CHUNK)


async def copy_to_own(call: Call, port: int, tail: Tail | None) -> bool:
    """Copy a port to this process's descriptor of the same number. False if that stops taking it."""
    while data := await call.read(port):
        if tail is not None:
            tail.write(data)
        if not await write_own(port, data):
            call.on_data(port, lambda _: None)
            return False
    return True


async def write_own(fd: int, data: bytes) -> bool:
    """In a thread, since a pager that has stopped reading must not stop the link."""
    try:
        await anyio.to_thread.run_sync(descriptors.write_all, fd, data, abandon_on_cancel=True)
    except OSError:
        return False
    return True
