"""Reaching a port of the host through one on this machine's loopback."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import anyio

from ptc_ssh.config.models import SandboxMode, SandboxPolicy
from ptc_ssh.errors import PtcError
from ptc_ssh.link.call import Call
from ptc_ssh.link.link import Link
from remote_bootstrap.descriptors import CHUNK

logger = logging.getLogger(__name__)

_LOOPBACK = "127.0.0.1"


@dataclass(frozen=True, slots=True)
class ForwardedPort:
    """Where to connect on this machine."""

    host: str
    port: int


@asynccontextmanager
async def forward_port(
    link: Link, port: int, *, local_port: int = 0, sandbox: SandboxPolicy | SandboxMode | None = None
) -> AsyncIterator[ForwardedPort]:
    """Relay connections to `port` on the host's loopback, as the policy's commands see it, until the block ends."""
    if not isinstance(port, int) or not 0 < port < 65536:
        raise ValueError(f"the port must be from 1 to 65535, not {port!r}")
    policy = link.policy(sandbox)
    relays: set[asyncio.Task[None]] = set()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(_relay(link, port, policy, reader, writer))
        relays.add(task)
        task.add_done_callback(relays.discard)
        task.add_done_callback(lambda _: writer.transport.abort())

    await link.start()
    server = await asyncio.start_server(accept, _LOOPBACK, local_port, limit=CHUNK, start_serving=False)
    try:
        await server.start_serving()  # Inside the block: it waits, and a cancel there would leave the port open.
        yield ForwardedPort(_LOOPBACK, server.sockets[0].getsockname()[1])
    finally:
        server.close()
        with anyio.CancelScope(shield=True):
            while relays:
                for task in relays:
                    task.cancel()
                await asyncio.wait(relays)


async def _relay(
    link: Link, port: int, policy: SandboxPolicy | None, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    try:
        async with link.open("processes.forward.connect", {"port": port}, policy=policy) as call:
            sending = asyncio.create_task(_send(reader, call))
            try:
                while data := await call.read(1):
                    writer.write(data)
                    await writer.drain()
                writer.write_eof()
                await call.result()
            finally:
                sending.cancel()
                await asyncio.wait([sending])
        writer.close()
        await writer.wait_closed()
    except (PtcError, OSError) as error:
        refused = getattr(error, "code", None) == "NO_LISTENER"
        logger.log(logging.WARNING if refused else logging.INFO, "A connection to port %d ended: %s", port, error)


async def _send(reader: asyncio.StreamReader, call: Call) -> None:
    try:
        while not call.done and (data := await reader.read(CHUNK)):
            await call.write(1, data)
        call.end(1)
    except PtcError, OSError:
        call.cancel()
