"""What `provision = true` does: each program goes to the host when it is first needed and missing."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from ptc_ssh.errors import OperationError, PtcError, PythonNotFoundError
from ptc_ssh.extras import MissingExtraError
from ptc_ssh.link.call import Call, encode
from ptc_ssh.link.connection import Connection
from ptc_ssh.link.via import ViaTransport
from ptc_ssh.provision.install import install
from ptc_ssh.transport.base import Transport

if TYPE_CHECKING:
    from ptc_ssh.link.link import Link

_log = logging.getLogger("ptc_ssh")


class Supplies:
    """Only a missing Python fails here. Without the others, an operation does without or gives its own error."""

    def __init__(self, link: "Link") -> None:
        self._link = link
        self._config = link.config
        self._tasks: dict[str, asyncio.Task[None]] = {}
        # The helper's channel may be the only one allowed, and another launch may land on another machine.
        self._through_helper = ViaTransport(link, ())

    async def start_helper(self, start: Callable[[], Awaitable[Connection]]) -> Connection:
        try:
            connection = await start()
        except PythonNotFoundError as missing:
            if self._config.python is not None:
                raise
            try:
                await self._install(self._link.transport, "python")
            except (OperationError, MissingExtraError) as error:
                raise PythonNotFoundError(f"{missing} Provisioning failed: {error}") from None
            connection = await start()
        try:
            if not await self._lacks_bubblewrap(connection):
                return connection
        except BaseException:
            await connection.aclose()
            raise
        await connection.aclose()  # A helper keeps the sandbox that it started with.
        try:
            await self._install(self._link.transport, "bubblewrap")
        except (OperationError, MissingExtraError) as error:
            _log.warning("%s", error)
        return await start()

    async def prepare(self, op: str, language: object) -> None:
        """Returns once the host has what `op` would use, or cannot get it."""
        if op.startswith("search."):
            name = "ripgrep"
        elif op.startswith("programs.") and language == "typescript" and self._config.node is None:
            name = "node"
        else:
            return
        await self._link.start()
        if name not in self._tasks:
            self._tasks[name] = asyncio.create_task(self._supply(name))
        if not self._tasks[name].done():
            await asyncio.wait([self._tasks[name]])

    async def aclose(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)
        await self._through_helper.release()

    async def _lacks_bubblewrap(self, connection: Connection) -> bool:
        policy, host = self._config.sandbox, connection.host
        wanted = policy.mode != "danger-full-access" and policy.backend != "landlock" and host.platform == "linux"
        if not wanted or host.sandbox.get("backend") == "bubblewrap":
            return False
        return not await Call(connection, encode({"op": "inventory.has_bubblewrap", "params": {}})).result()

    async def _supply(self, name: str) -> None:
        try:
            if not await self._link.call("inventory.suffices", {"name": name}):
                await self._install(self._through_helper, name)
        except (PtcError, OSError) as error:
            _log.warning("%s could not be provisioned: %s", name, error)

    async def _install(self, transport: Transport, name: str) -> None:
        _log.warning("Provisioning %s on %s.", name, self._link.name)
        await install(transport, self._config, name)
