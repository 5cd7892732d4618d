"""The start of a login, which needs no asyncssh. The server answers it while asyncssh is imported."""

import asyncio
import os
import socket
from typing import cast

from ptc_ssh.errors import UnreachableError
from ptc_ssh.transport.hop import Hop
from ptc_ssh.transport.login import Login, NeedsOpenSshError

VERSION = "ptc_ssh"
GREETING = f"SSH-2.0-{VERSION}\r\n".encode()

_COMMON_KEX = "curve25519-sha256"
_FAMILIES = {"inet": socket.AF_INET, "inet6": socket.AF_INET6}
_OPENSSH_ONLY = (
    "BindInterface",
    "HostbasedAuthentication",
    "KnownHostsCommand",
    "PKCS11Provider",
    "ProxyUseFdpass",
    "VerifyHostKeyDNS",
)


class Greeted(asyncio.Protocol):
    """A connection on which our version has been sent. It keeps what comes until `hand_to`."""

    def __init__(self) -> None:
        self._received = b""
        self._lost: list[Exception | None] = []

    def hand_to(self, protocol: asyncio.Protocol) -> None:
        if self._lost:
            raise self._lost[0] or ConnectionError("Connection lost")
        self.transport.set_protocol(protocol)
        protocol.connection_made(self.transport)
        protocol.data_received(self._received)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.transport.write(GREETING)

    def data_received(self, data: bytes) -> None:
        self._received += data

    def connection_lost(self, exc: Exception | None) -> None:
        self._lost.append(exc)


async def begin(route: list[Hop], login: Login) -> Greeted | None:
    """Greet the first hop now if that is of use. Raises `NeedsOpenSshError` before any traffic."""
    for hop in route:
        for keyword in _OPENSSH_ONLY:
            if hop.flag(keyword.lower()):
                raise NeedsOpenSshError(hop.name, keyword)
    # With rarer algorithms the login may fall to OpenSSH, and servers penalise a connection that is left unused.
    if route[0].get("proxycommand") or _COMMON_KEX not in route[0].get("kexalgorithms", _COMMON_KEX):
        return None
    try:
        async with login.deadline(route[0].name):
            return await greet(route[0])
    except OSError as error:
        raise unreachable(route[0], reason_for(error)) from None


async def greet(hop: Hop) -> Greeted:
    _, greeted = await asyncio.get_running_loop().create_connection(
        Greeted,
        hop.hostname,
        hop.port,
        family=_FAMILIES.get(hop.get("addressfamily"), socket.AF_UNSPEC),
        local_addr=(address, 0) if (address := hop.get("bindaddress")) else None,
        happy_eyeballs_delay=0.25,
    )
    return greeted


def reason_for(error: OSError) -> str:
    return os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror or str(error)


def unreachable(hop: Hop, reason: str, way: str = "") -> UnreachableError:
    return UnreachableError(
        f"Cannot reach {hop.name} ({hop.hostname} port {hop.port}){way}: {reason.rstrip('.')}. "
        "Check the address, the network, and that its SSH server is running."
    )
