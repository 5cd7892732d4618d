"""Logging in to one hop: directly, through the hop before it, or through a ProxyCommand."""

import asyncio
import os
import socket
from contextlib import AsyncExitStack
from typing import Any, cast

import asyncssh

from ptc_ssh.errors import AuthenticationError, ConnectError, HostKeyError, UnknownHostKeyError, UnreachableError
from ptc_ssh.transport.askpass import askpass
from ptc_ssh.transport.hop import Hop
from ptc_ssh.transport.login import Login, NeedsOpenSshError
from ptc_ssh.transport.native import tcp
from ptc_ssh.transport.native.algorithms import allowed_algorithms
from ptc_ssh.transport.native.authentication import Authentication, allowed_methods
from ptc_ssh.transport.native.credentials import agent_path
from ptc_ssh.transport.native.host_keys import HostKeys
from ptc_ssh.transport.native.session import PACKET, WINDOW
from ptc_ssh.transport.native.wire import Wire
from ptc_ssh.transport.programs import Program, printable


class Dial:
    """`cleanup` takes what must be released with the connection, whether or not the login works."""

    def __init__(
        self, hop: Hop, login: Login, host_keys: HostKeys, way: Wire | tcp.Greeted | None, cleanup: AsyncExitStack
    ) -> None:
        self._hop = hop
        self._login = login
        self._host_keys = host_keys
        self._jump = way if isinstance(way, Wire) else None
        self._greeted = way if isinstance(way, tcp.Greeted) else None
        self._cleanup = cleanup
        self._proxy: Program | None = None

    async def log_in(self, *, forward_agent: bool) -> Wire:
        key_first = True
        while True:
            authentication = Authentication(self._hop, self._login, self._host_keys)
            wire = Wire(self._login, self._host_keys, authentication, **self._settings(forward_agent))
            wire.key_first = key_first
            try:
                await self._attempt(wire, authentication)
                return wire
            except UnknownHostKeyError:
                # A person can take longer than a key exchange may, so ask between two connections.
                if not await self._host_keys.approve(self._login):
                    raise
            except AuthenticationError:
                if wire.server_methods or not wire.key_first or not authentication.credentials.offered:
                    raise
                key_first = False  # the host allows one try, and may not take keys at all

    async def _attempt(self, wire: Wire, authentication: Authentication) -> None:
        hop = self._hop
        try:
            async with self._login.deadline(hop.name), AsyncExitStack() as during_login:
                during_login.push_async_callback(authentication.aclose)
                during_login.callback(wire.logged_in.cancel)
                self._cleanup.callback(wire.abort)
                await self._attach(wire, during_login)
                await wire.logged_in
        except (OSError, asyncssh.Error) as error:
            raise await self._explain(error, authentication, wire) from None

    async def _attach(self, wire: Wire, during_login: AsyncExitStack) -> None:
        hop, loop = self._hop, asyncio.get_running_loop()
        if self._jump:
            await self._jump.create_connection(
                lambda: cast(asyncssh.SSHTCPSession[bytes], wire),
                hop.hostname,
                hop.port,
                window=WINDOW,
                max_pktsize=PACKET,
            )
        elif command := hop.get("proxycommand"):
            argv = [os.environ.get("SHELL") or "/bin/sh", "-c", f"exec {hop.expand(command)}"]
            env = await during_login.enter_async_context(askpass(self._login, hop.name))
            ours, theirs = socket.socketpair()
            self._cleanup.enter_context(ours)
            with theirs:
                self._proxy = await Program.start(argv, env, stdio=theirs.fileno())
            self._cleanup.push_async_callback(self._proxy.stop)
            await loop.create_connection(lambda: wire, sock=ours.dup())
            ours.close()
        else:
            greeted, self._greeted = self._greeted or await tcp.greet(hop), None
            wire.has_greeted = True
            greeted.hand_to(wire)

    def _settings(self, forward_agent: bool) -> dict[str, Any]:
        hop = self._hop
        algorithms = {
            "kex_algs": allowed_algorithms(hop, "kexalgorithms"),
            "encryption_algs": sorted(allowed_algorithms(hop, "ciphers"), key=lambda name: "-gcm" not in name),
            "mac_algs": allowed_algorithms(hop, "macs"),
            "server_host_key_algs": self._host_keys.order(allowed_algorithms(hop, "hostkeyalgorithms")),
            "pubkey_signature_algs": allowed_algorithms(hop, "pubkeyacceptedalgorithms"),
        }
        if not all(algorithms.values()):
            raise NeedsOpenSshError(hop.name, "the algorithms that its ssh_config names")
        return {
            **algorithms,
            "client_version": tcp.VERSION,
            "host": hop.hostname,
            "port": hop.port,
            "username": hop.user,
            "preferred_auth": allowed_methods(hop) or ["none"],
            "public_key_auth": "unbound" if hop.get("pubkeyauthentication") == "unbound" else True,
            "required_rsa_size": int(hop.get("requiredrsasize", "1024")),
            "agent_forwarding": forward_agent and agent_path(hop),
            "send_env": list(hop.values.get("sendenv", ())),
            "env": list(hop.values.get("setenv", ())),
            "tcp_keepalive": hop.flag("tcpkeepalive", True),
            "compression_algs": None,
            "utf8_decode_errors": "replace",
            "login_timeout": 0,
            # Nothing is left for asyncssh to find by itself.
            "client_keys": None,
            "gss_host": None,
            "x509_trusted_certs": None,
        }

    async def _explain(self, error: OSError | asyncssh.Error, authentication: Authentication, wire: Wire) -> Exception:
        hop = self._hop
        reason = printable(error.reason) if isinstance(error, asyncssh.Error) else tcp.reason_for(error)
        if isinstance(error, asyncssh.PermissionDenied) or "authentication failures" in reason:
            return authentication.refusal(f"{reason} {wire.server_methods}")
        if isinstance(error, asyncssh.HostKeyNotVerifiable):
            return HostKeyError(f"The host key of {hop.name} cannot be used: {reason}.")
        if isinstance(error, asyncssh.KeyExchangeFailed) and reason.startswith("No matching"):
            return NeedsOpenSshError(hop.name, f"a different {reason.split(' found')[0].removeprefix('No matching ')}")
        if isinstance(error, asyncssh.ChannelOpenError) and error.code == asyncssh.OPEN_ADMINISTRATIVELY_PROHIBITED:
            return ConnectError(f"The jump host of {hop.name} does not allow forwarding to it. Ask its administrator.")
        if self._proxy:
            await self._proxy.stop(patience_s=0.5)
            said = printable(self._proxy.stderr) or reason
            return UnreachableError(f"Cannot reach {hop.name} through its ProxyCommand: {said.rstrip('.')}.")
        return tcp.unreachable(hop, reason, " from its jump host" if self._jump else "")
