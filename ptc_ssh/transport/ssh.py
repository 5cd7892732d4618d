"""The transport of an ssh backend."""

import asyncio

import asyncssh

from ptc_ssh.errors import AuthenticationError, ConnectError, HostKeyError, UnreachableError


class _Session(asyncssh.SSHClientSession):
    def __init__(self, receiver):
        self.receiver = receiver

    def connection_made(self, chan):
        self.chan = chan

    def data_received(self, data, datatype):
        (self.receiver.stderr_received if datatype else self.receiver.stdout_received)(data)

    def eof_received(self):
        return True

    def connection_lost(self, exc):
        self.receiver.channel_closed(self.chan.get_returncode())

    def write(self, data):
        try:
            self.chan.write(data)
        except OSError:
            pass

    def close(self):
        self.chan.close()


class SshTransport:
    resumable = True

    def __init__(self, config, prompt):
        self.name = config.host
        self._config = config
        self._conn = None

    async def open(self, command, stdin, receiver):
        c = self._config
        try:
            if self._conn is None or self._conn.is_closed():
                self._conn = await asyncssh.connect(
                    c.host, c.port or (), username=c.user or (), config=[c.ssh_config] if c.ssh_config else (),
                    connect_timeout=c.connect_timeout_s, agent_forwarding=False, x11_forwarding=False,
                    encryption_algs="^aes128-gcm@openssh.com",
                )  # fmt: skip
            _, session = await self._conn.create_session(
                lambda: _Session(receiver), command, encoding=None, request_pty=False, window=1 << 26
            )
        except asyncssh.HostKeyNotVerifiable as error:
            raise HostKeyError(f"{self.name}: {error}") from None
        except asyncssh.PermissionDenied as error:
            raise AuthenticationError(f"{self.name}: {error}") from None
        except asyncssh.ChannelOpenError as error:
            raise ConnectError(f"{self.name}: {error}") from None
        except (OSError, asyncssh.Error) as error:
            raise UnreachableError(f"{self.name}: {error}") from None
        session.write(stdin)
        return session

    def drop(self):
        if self._conn:
            self._conn.abort()
        self._conn = None

    async def aclose(self):
        if self._conn:
            self._conn.close()
            await asyncio.wait_for(self._conn.wait_closed(), 2)
