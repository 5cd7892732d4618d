"""A logged-in asyncssh connection, with the jump hosts and the proxy that carry it."""

import asyncio
from contextlib import AsyncExitStack

import asyncssh

from ptc_ssh.errors import ConnectError, UnreachableError
from ptc_ssh.transport.base import Channel, Receiver
from ptc_ssh.transport.hop import Hop
from ptc_ssh.transport.login import Login
from ptc_ssh.transport.native.dial import Dial
from ptc_ssh.transport.native.host_keys import HostKeys
from ptc_ssh.transport.native.session import Session
from ptc_ssh.transport.native.tcp import Greeted
from ptc_ssh.transport.native.wire import Wire
from ptc_ssh.transport.programs import printable

_DRAIN_S = 1


class NativeConnection:
    client = "asyncssh"

    def __init__(
        self, route: list[Hop], greeted: Greeted | None, approved: set[tuple[str, bytes]], *, forward_agent: bool
    ) -> None:
        self._route = route
        self._greeted = greeted
        self._approved = approved
        self._forward_agent = forward_agent
        self._wires: list[Wire] = []
        self._sessions: set[Session] = set()
        self._cleanup = AsyncExitStack()
        if greeted:
            self._cleanup.callback(greeted.transport.close)

    @property
    def alive(self) -> bool:
        return not any(wire.is_closed() for wire in self._wires)

    async def log_in(self, login: Login, command: str, stdin: bytes, receiver: Receiver) -> Channel:
        for hop in self._route:
            way = self._wires[-1] if self._wires else self._greeted
            dial = Dial(hop, login, HostKeys(hop, self._approved), way, self._cleanup)
            self._wires.append(await dial.log_in(forward_agent=self._forward_agent and hop is self._route[-1]))
        return await self.open(login, command, stdin, receiver)

    async def open(self, login: Login, command: str, stdin: bytes, receiver: Receiver) -> Channel:
        name = self._route[-1].name
        try:
            async with login.deadline(name):
                try:
                    return await self._start(command, stdin, receiver)
                except asyncssh.ChannelOpenError:
                    if not self.alive or not all(session.released for session in self._sessions):
                        raise
                # sshd frees a session a moment after it closes, and may allow only one.
                await self._drain()
                return await self._start(command, stdin, receiver)
        except (OSError, asyncssh.Error) as error:
            if isinstance(error, asyncssh.ChannelOpenError) and self.alive:
                raise ConnectError(
                    f"{name} accepted the login but refused to run a command: {printable(error.reason)}. "
                    "Its MaxSessions may be used up, or the account may have no shell."
                ) from None
            raise UnreachableError(f"The connection to {name} was lost before a command started.") from None

    def abort(self) -> None:
        for wire in self._wires:
            wire.abort()

    async def aclose(self) -> None:
        try:
            for session in list(self._sessions):
                session.close()
            await self._drain()
            for wire in reversed(self._wires):
                wire.close()
        finally:
            await self._cleanup.aclose()
        await asyncio.gather(*(wire.wait_closed() for wire in self._wires))

    async def _start(self, command: str, stdin: bytes, receiver: Receiver) -> Session:
        session = Session(self._wires[-1], receiver, self._sessions.discard)
        await session.start(command, stdin)
        self._sessions.add(session)
        return session

    async def _drain(self) -> None:
        """sshd drops input that it has not passed on when the connection closes, so let commands end first."""
        try:
            async with asyncio.timeout(_DRAIN_S):
                for session in list(self._sessions):
                    await session.wait_closed()
        except TimeoutError:
            pass
