"""The transport of an ssh backend. Each login rereads ssh_config, then picks asyncssh or the system's `ssh`."""

import asyncio
import shutil
from typing import Protocol

from ptc_ssh.config.models import BackendConfig
from ptc_ssh.errors import UnreachableError
from ptc_ssh.transport.base import Channel, Receiver
from ptc_ssh.transport.hop import Hop
from ptc_ssh.transport.login import Login, NeedsOpenSshError
from ptc_ssh.transport.native import tcp
from ptc_ssh.transport.native.loading import load_asyncssh
from ptc_ssh.transport.openssh.connection import OpenSshConnection, live_master
from ptc_ssh.transport.prompts import PromptCallback
from ptc_ssh.transport.route import Destination, find_route


class _Connection(Protocol):
    client: str

    @property
    def alive(self) -> bool: ...

    async def log_in(self, login: Login, command: str, stdin: bytes, receiver: Receiver) -> Channel:
        """Connect, and run the first command."""

    async def open(self, login: Login, command: str, stdin: bytes, receiver: Receiver) -> Channel: ...

    def abort(self) -> None: ...

    async def aclose(self) -> None: ...


class SshTransport:
    resumable = True

    def __init__(self, config: BackendConfig, prompt: PromptCallback | None) -> None:
        self._destination = Destination.of(config)
        self.name = self._destination.host
        self.client: str | None = None
        """What made the latest connection: "asyncssh" or "openssh"."""
        self._config = config
        self._prompt = prompt
        self._timeout_s = config.connect_timeout_s
        self._connection: _Connection | None = None
        self._dialling = asyncio.Lock()
        self._drops = 0
        self._closing: set[asyncio.Task[None]] = set()
        self._approved_host_keys: set[tuple[str, bytes]] = set()

    async def open(self, command: str, stdin: bytes, receiver: Receiver) -> Channel:
        login = Login(self._timeout_s, self._prompt)
        async with self._dialling:
            connection = self._connection
            if connection is None or not connection.alive:
                self._retire()
                return await self._dial(login, command, stdin, receiver)
        return await connection.open(login, command, stdin, receiver)

    def drop(self) -> None:
        self._drops += 1
        if self._connection:
            self._connection.abort()
        self._retire()

    async def aclose(self) -> None:
        self._drops += 1
        self._retire()
        if self._closing:
            await asyncio.wait(self._closing)

    async def _dial(self, login: Login, command: str, stdin: bytes, receiver: Receiver) -> Channel:
        config, drops = self._config, self._drops

        async def log_in(connection: _Connection) -> Channel:
            try:
                channel = await connection.log_in(login, command, stdin, receiver)
                if drops != self._drops:
                    raise UnreachableError(f"The connection to {self.name} was given up while it was being made.")
            except BaseException:
                connection.abort()
                await asyncio.shield(self._close_later(connection))
                raise
            self._connection, self.client = connection, connection.client
            return channel

        async with login.deadline(self.name):
            route = await find_route(self._destination)
            masters = [await live_master(hop) for hop in route if config.transport != "asyncssh"]
        self._timeout_s = login.timeout_s = self._connect_timeout(route[-1])

        if config.transport != "openssh" and not any(masters):
            try:
                greeted = await tcp.begin(route, login)
                load_asyncssh()
                from ptc_ssh.transport.native.connection import NativeConnection

                return await log_in(
                    NativeConnection(route, greeted, self._approved_host_keys, forward_agent=config.forward_agent)
                )
            except NeedsOpenSshError:
                if config.transport == "asyncssh" or not shutil.which("ssh"):
                    raise
        # After a drop, the master is likely to sit on the same dead network.
        patience_s = min(config.heartbeat_s, login.timeout_s) if drops else login.timeout_s
        return await log_in(
            OpenSshConnection(self._destination, route[-1], masters[-1], patience_s, forward_agent=config.forward_agent)
        )

    def _connect_timeout(self, hop: Hop) -> float:
        seconds = hop.get("connecttimeout")
        if "connect_timeout_s" in self._config.model_fields_set or not seconds.isdigit():
            return self._config.connect_timeout_s
        # ssh's limit ends with the greeting, and ours with the login, so a short one must not carry over.
        return max(int(seconds), self._config.connect_timeout_s)

    def _retire(self) -> None:
        if self._connection:
            self._close_later(self._connection)
        self._connection = None

    def _close_later(self, connection: _Connection) -> asyncio.Task[None]:
        task = asyncio.create_task(connection.aclose())
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)
        return task
