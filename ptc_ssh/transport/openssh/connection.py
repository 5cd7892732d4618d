"""A connection held by `ssh`: the user's ControlMaster, or our first process, which later ones share."""

import asyncio
import os
import shutil
from contextlib import suppress

from ptc_ssh.errors import ConfigError, ConnectError
from ptc_ssh.transport.askpass import askpass, private_folder
from ptc_ssh.transport.base import Channel, Receiver
from ptc_ssh.transport.hop import Hop
from ptc_ssh.transport.login import Login
from ptc_ssh.transport.openssh.session import Session
from ptc_ssh.transport.programs import run_program
from ptc_ssh.transport.route import Destination

# An ssh_config may be written for interactive use. Each is passed only to an ssh that knows the keyword.
_OVERRIDES = {
    "clearallforwardings": "yes",
    "compression": "no",
    "controlpersist": "no",
    "forkafterauthentication": "no",
    "loglevel": "INFO",
    "permitlocalcommand": "no",
    "remotecommand": "none",
    "sessiontype": "default",
    "stdinnull": "no",
    "tunnel": "no",
}
_DRAIN_S = 1


async def live_master(hop: Hop) -> str | None:
    """The socket of the user's ControlMaster for `hop`, if one answers."""
    path, ssh = hop.expand_home(hop.get("controlpath")), shutil.which("ssh")
    if not (ssh and os.path.exists(path)):
        return None
    status, _, _ = await run_program([ssh, "-F", os.devnull, *_using(path), "-O", "check", "host"])
    return path if status == 0 else None


class OpenSshConnection:
    """`master` is the user's, to be tried for `master_patience_s` before a login of our own. It is never stopped."""

    client = "openssh"

    def __init__(
        self, destination: Destination, hop: Hop, master: str | None, master_patience_s: float, *, forward_agent: bool
    ) -> None:
        ssh = shutil.which("ssh")
        if ssh is None:
            raise ConfigError('transport = "openssh" needs the `ssh` program, and there is none on PATH.')
        ciphers = sorted(hop.get("ciphers").split(","), key=lambda name: "-gcm" not in name)
        overrides = [f"-o{keyword}={value}" for keyword, value in _OVERRIDES.items() if keyword in hop.values]
        self._ssh = [ssh, "-T", "-x", "-A" if forward_agent else "-a", "-c", ",".join(ciphers), *overrides]
        self._destination = destination
        self._master = master
        self._master_patience_s = master_patience_s
        self._folder = private_folder()
        self._first: Session | None = None
        self._sessions: list[Session] = []

    @property
    def alive(self) -> bool:
        return bool(self._first and not self._first.released and not self._first.program.ended.done())

    async def log_in(self, login: Login, command: str, stdin: bytes, receiver: Receiver) -> Channel:
        host = self._destination.host
        if self._master:
            with suppress(ConnectError):  # its sessions are used up, or its network has gone
                async with login.deadline(host, self._master_patience_s):
                    self._first = await self._share(command, stdin, receiver)
                return self._first
        self._master = f"{self._folder.name}/master"
        options = ["-oControlMaster=yes", *_using(self._master), *(() if login.can_ask else ["-oBatchMode=yes"])]
        async with login.deadline(host), askpass(login, host) as env:
            self._first = await self._start(options, env, command, stdin, receiver)
        return self._first

    async def open(self, login: Login, command: str, stdin: bytes, receiver: Receiver) -> Channel:
        host = self._destination.host
        async with login.deadline(host):
            try:
                return await self._share(command, stdin, receiver)
            except ConnectError:
                raise ConnectError(f"{host} refused another session. Its MaxSessions may be used up.") from None

    def abort(self) -> None:
        for session in self._sessions:
            session.program.terminate()

    async def aclose(self) -> None:
        with self._folder:
            for session in self._sessions:
                session.close()
            await asyncio.gather(*(session.program.stop(_DRAIN_S) for session in self._sessions))

    async def _share(self, command: str, stdin: bytes, receiver: Receiver) -> Session:
        assert self._master
        # Where the master refuses, ssh would log in again by itself. The proxy command makes that fail at once.
        options = ["-oControlMaster=no", *_using(self._master), "-oProxyCommand=false"]
        return await self._start(options, dict(os.environ), command, stdin, receiver)

    async def _start(
        self, options: list[str], env: dict[str, str], command: str, stdin: bytes, receiver: Receiver
    ) -> Session:
        session = Session(receiver)
        ssh = [*self._ssh, *options, *self._destination.arguments()]
        await session.start(self._destination.host, ssh, env, command, stdin)
        self._sessions = [session, *(other for other in self._sessions if not other.program.ended.done())]
        return session


def _using(path: str) -> list[str]:
    return ["-S", path.replace("%", "%%")]
