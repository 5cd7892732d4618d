"""Operations on a host. The link starts a helper on first use, and another after one has been lost."""

import asyncio
import functools
import itertools
import logging
import math
from collections.abc import Awaitable, Callable
from typing import Any

import anyio

from ptc_ssh.config.models import BackendConfig, SandboxMode, SandboxPolicy
from ptc_ssh.config.validate import validate
from ptc_ssh.errors import ClosedError, PtcError, UnreachableError
from ptc_ssh.link.call import Call, encode
from ptc_ssh.link.connection import Connection
from ptc_ssh.link.host import ConnectionEvent, HostInfo
from ptc_ssh.transport import PromptCallback, Transport, create_transport

_log = logging.getLogger("ptc_ssh")


class Link:
    def __init__(self, config: BackendConfig, prompt: PromptCallback | None = None) -> None:
        self.config = config
        self._outer: Link | None = None
        if config.via:
            from ptc_ssh.link.via import ViaTransport, outer_config

            self._outer = Link(outer_config(config), prompt)
            self._outer.subscribe(self._relay)
            self.transport: Transport = ViaTransport(self._outer, config.via)
        else:
            self.transport = create_transport(config, prompt)
        self.name: str = self.transport.name
        self._connection: Connection | None = None
        self._starting: asyncio.Task[None] | None = None
        self._changed = asyncio.Event()
        self._subscribers: list[Callable[[ConnectionEvent], None]] = []
        self._owners = itertools.count(1)
        self._used_owners: set[int] = set()
        self._ahead: list[bytes] = []
        self._closed = False
        self._supplies = None
        if config.provision:
            from ptc_ssh.link.supplies import Supplies

            self._supplies = Supplies(self)

    @property
    def host(self) -> HostInfo:
        if self._connection is None:
            raise PtcError(f"{self.name} is not connected yet. Enter the backend with `async with` first.")
        return self._connection.host

    @property
    def connected(self) -> bool:
        return self._connection is not None and self._connection.up

    def policy(self, sandbox: SandboxPolicy | SandboxMode | dict[str, Any] | None) -> SandboxPolicy:
        """A mode, or a dict of some fields, keeps the backend's other sandbox settings."""
        if sandbox is None or isinstance(sandbox, SandboxPolicy):
            return sandbox or self.config.sandbox
        if isinstance(sandbox, dict):
            return validate(SandboxPolicy, _plain(self.config.sandbox) | sandbox)
        return _with_mode(self.config.sandbox, sandbox)

    def subscribe(self, callback: Callable[[ConnectionEvent], None]) -> Callable[[], None]:
        self._subscribers.append(callback)
        return lambda: self._subscribers.remove(callback) if callback in self._subscribers else None

    async def start(self) -> None:
        """Returns once operations can be sent. Raises `ConnectError` if that takes past the connect timeout."""
        while self._connection is None or not self._connection.up or self._connection.in_doubt:
            if self._closed:
                raise ClosedError(f"The backend {self.name} is closed.")
            if self._connection is None or self._connection.ended:
                if self._starting is None or self._starting.done():
                    self._starting = asyncio.create_task(self._connect())
                    self._starting.add_done_callback(lambda task: task.cancelled() or task.exception())
                starting = self._starting
                await asyncio.wait([starting])
                if not starting.cancelled():
                    starting.result()
            elif self._connection.up:
                await self._connection.confirm()
            else:
                await self._wait_for_resume(self._connection)

    def open(
        self,
        op: str,
        params: dict[str, Any],
        *,
        policy: SandboxPolicy | None = None,
        owner: int | None = None,
        deliver: dict[str, int] | None = None,
    ) -> Opening:
        """Use with `async with`. Leaving the block cancels the operation if it has not ended, and waits for it."""
        request = self._request(op, params, policy)
        if owner is not None:
            request["owner"] = owner
            self._used_owners.add(owner)
        if deliver is not None:
            request["deliver"] = deliver
        prepare = functools.partial(self._supplies.prepare, op, params.get("language")) if self._supplies else None
        return Opening(self, encode(request), prepare)

    async def call(
        self, op: str, params: dict[str, Any], *, policy: SandboxPolicy | None = None, owner: int | None = None
    ) -> Any:
        async with self.open(op, params, policy=policy, owner=owner) as call:
            return await call.result()

    def send_ahead(self, op: str, params: dict[str, Any], policy: SandboxPolicy) -> None:
        """An operation that only saves a later one time. With no helper yet, it travels with the next one's start."""
        request = encode(self._request(op, params, policy))
        if self._connection is None or self._connection.ended:
            self._ahead.append(request)
        else:
            Call(self._connection, request)

    def new_owner(self) -> int:
        """A key under which the host keeps one session's processes and files."""
        return next(self._owners)

    async def close_owner(self, owner: int) -> None:
        """End all that the owner has on the host."""
        if owner in self._used_owners:
            self._used_owners.discard(owner)
            await self.clean_up("helper.host.close_owner", {"key": owner}, self.patience)

    async def clean_up(self, op: str, params: dict[str, Any], patience: float = math.inf) -> None:
        """An operation that no cancel takes back, and that starts no helper. With the link down, it runs later."""
        if self._connection is not None and not self._connection.ended:
            await Call(self._connection, encode({"op": op, "params": params})).wait(patience)

    async def aclose(self) -> None:
        if self._closed:
            return
        self._closed = True
        with anyio.CancelScope(shield=True):
            try:
                if self._starting is not None and self._starting.cancel():
                    await asyncio.wait([self._starting])
                if self._supplies is not None:
                    await self._supplies.aclose()
                if self._connection is not None:
                    await self._connection.aclose()
            finally:
                await self.transport.aclose()
                self._tell(ConnectionEvent("closed"))

    @property
    def patience(self) -> float:
        """The longest that the host may need to end something."""
        return self.config.grace_ms / 1000 + 10

    async def begin(self, request: bytes) -> Call:
        await self.start()
        assert self._connection is not None
        return Call(self._connection, request)

    def _request(self, op: str, params: dict[str, Any], policy: SandboxPolicy | None) -> dict[str, Any]:
        request: dict[str, Any] = {"op": op, "params": params}
        if policy is not None and policy is not self.config.sandbox:
            request["policy"] = _plain(policy)
        return request

    async def _connect(self) -> None:
        if self._connection is not None:
            await self._connection.aclose()
        supplies = self._supplies
        self._connection = await (supplies.start_helper(self._start_helper) if supplies else self._start_helper())
        self._tell(ConnectionEvent("connected"))

    async def _start_helper(self) -> Connection:
        last_stream = self._connection.endpoint.last_stream if self._connection else 0
        connection = Connection(self.config, self.transport, self._tell, last_stream)
        try:
            await connection.start(self._ahead)
        except BaseException:
            await connection.aclose()
            raise
        return connection

    async def _wait_for_resume(self, connection: Connection) -> None:
        rejoiner = ((self._outer or self)._connection or connection).rejoiner
        rejoiner.retry_now()
        try:
            async with asyncio.timeout(self.config.connect_timeout_s):
                while not (connection.up or connection.ended):
                    await self._changed.wait()
        except TimeoutError:
            raise UnreachableError(
                f"{self.name} has been out of reach for {self.config.connect_timeout_s:g} s, "
                f"so the operation did not run: {rejoiner.trouble}"
            ) from None

    def _relay(self, event: ConnectionEvent) -> None:
        """The helper behind `via` can be reached only while the first one can."""
        connection = self._connection
        if connection is None or connection.ended:
            return
        if event.state == "lost":
            connection.lose(event.detail)
        elif event.state in ("reconnecting", "resumed"):
            connection.pause(event.state == "reconnecting")
            self._tell(event)

    def _tell(self, event: ConnectionEvent) -> None:
        changed, self._changed = self._changed, asyncio.Event()
        changed.set()
        _log.info("%s: %s %s", self.name, event.state, event.detail)
        for callback in list(self._subscribers):
            try:
                callback(event)
            except Exception:
                _log.exception("a connection callback failed")


class Opening:
    """An operation that starts when its block is entered."""

    __slots__ = ("_call", "_link", "_prepare", "_request")

    def __init__(self, link: Link, request: bytes, prepare: Callable[[], Awaitable[None]] | None) -> None:
        self._link = link
        self._prepare = prepare
        self._request = request

    async def __aenter__(self) -> Call:
        if self._prepare is not None:
            await self._prepare()
        self._call = await self._link.begin(self._request)
        return self._call

    async def __aexit__(self, *exc_info: object) -> None:
        if not self._call.done:
            self._call.discard()
            await self._call.wait(self._link.patience)


@functools.lru_cache(maxsize=64)
def _plain(policy: SandboxPolicy) -> dict[str, Any]:
    return policy.model_dump(mode="json")


@functools.lru_cache(maxsize=64)
def _with_mode(policy: SandboxPolicy, mode: str) -> SandboxPolicy:
    return policy if mode == policy.mode else validate(SandboxPolicy, {**_plain(policy), "mode": mode})
