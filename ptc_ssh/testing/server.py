"""A throwaway SSH server on loopback."""

import asyncio
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Self

import asyncssh

from ptc_ssh.config.models import BackendConfig
from ptc_ssh.testing.commands import Commands

_ALIAS = "loopback"


class LoopbackServer:
    """An async context manager. The server has fresh keys, admits only its own client, and runs commands as you.

    Pass `config` to `ptc_ssh.connect`. Leaving the block ends what it started and removes `workspace`.
    It needs no `ssh` or `sshd` program, and neither reads nor writes `~/.ssh`.
    """

    config: BackendConfig
    workspace: Path

    def __init__(self) -> None:
        self._connections: set[asyncssh.SSHServerConnection] = set()

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="ptc-ssh-workspace-"))
            self.workspace = Path(folder).resolve()
            host_key, client_key = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))
            commands = Commands()
            stack.push_async_callback(commands.stop)
            listener = await asyncssh.listen(
                "127.0.0.1",
                port=0,
                server_factory=lambda: _Gate(client_key, self._connections),
                server_host_keys=[host_key],
                process_factory=commands.run,
                encoding=None,
                allow_pty=False,
                agent_forwarding=False,
                gss_host=None,
                x509_trusted_certs=None,
            )
            stack.push_async_callback(self._stop_serving, listener.close)
            self.config = BackendConfig(
                host=_ALIAS,
                workspace=str(self.workspace),
                ssh_config=_client_config(stack, listener.get_port(), host_key, client_key),
                python=sys.executable,
            )
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._stack.aclose()

    def drop_connections(self) -> None:
        """Cut every connection, as a network fault would. Commands run on, and new connections are accepted."""
        for connection in self._connections:
            connection.abort()

    async def _stop_serving(self, stop_listening: Callable[[], None]) -> None:
        stop_listening()
        self.drop_connections()
        await asyncio.gather(*(connection.wait_closed() for connection in self._connections))


class _Gate(asyncssh.SSHServer):
    def __init__(self, client_key: asyncssh.SSHKey, connections: set[asyncssh.SSHServerConnection]) -> None:
        self._client_key = client_key
        self._connections = connections

    def connection_made(self, conn: asyncssh.SSHServerConnection) -> None:
        self._connection = conn
        self._connections.add(conn)

    def connection_lost(self, exc: Exception | None) -> None:
        self._connections.discard(self._connection)

    def public_key_auth_supported(self) -> bool:
        return True

    def validate_public_key(self, username: str, key: asyncssh.SSHKey) -> bool:
        return key.public_data == self._client_key.public_data


def _client_config(stack: AsyncExitStack, port: int, host_key: asyncssh.SSHKey, client_key: asyncssh.SSHKey) -> str:
    known_hosts = f"{_ALIAS} ".encode() + host_key.export_public_key()
    settings = [
        "HostName 127.0.0.1",
        f"Port {port}",
        f"HostKeyAlias {_ALIAS}",
        f"IdentityFile {_nameless_file(stack, client_key.export_private_key())}",
        "IdentitiesOnly yes",
        "IdentityAgent none",
        f"UserKnownHostsFile {_nameless_file(stack, known_hosts)}",
        "GlobalKnownHostsFile /dev/null",
        "StrictHostKeyChecking yes",
        "UpdateHostKeys no",
    ]
    return _nameless_file(stack, "".join(f"{line}\n" for line in settings).encode())


def _nameless_file(stack: AsyncExitStack, content: bytes) -> str:
    """A path that no confined program can open. With the key, or a line in the config, it could get out."""
    linux = sys.platform == "linux"  # nothing else has sandboxes, or /proc
    file = stack.enter_context((tempfile.TemporaryFile if linux else tempfile.NamedTemporaryFile)(buffering=0))
    file.write(content)
    return f"{os.path.realpath('/proc/self')}/fd/{file.fileno()}" if linux else str(file.name)
