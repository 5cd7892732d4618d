"""Where we reach below asyncssh's public interface: to apply our host key rules, and to save round trips and work.

Should a release rename one of these methods, logins fail, or the saving is lost. No host key is wrongly trusted.
"""

import asyncio
import socket
from contextlib import suppress
from typing import Any

import asyncssh
from asyncssh.constants import MSG_CHANNEL_DATA, MSG_IGNORE, MSG_NEWKEYS, MSG_USERAUTH_FAILURE
from asyncssh.encryption import GCMEncryption
from asyncssh.packet import Boolean, SSHPacket, String
from asyncssh.public_key import SSHOpenSSHCertificate, decode_ssh_certificate, decode_ssh_public_key

from ptc_ssh.transport.login import Login
from ptc_ssh.transport.native.authentication import Authentication
from ptc_ssh.transport.native.gcm import KeyedOnce
from ptc_ssh.transport.native.host_keys import HostKeys
from ptc_ssh.transport.native.key_files import FileKeyPair
from ptc_ssh.transport.native.tcp import GREETING

_EARLY_BYTES = 1024 * 1024  # half of the window that sshd is about to grant
_BULK_PACKET = 16 * 1024
_GATHERED_PACKETS = 4


class Wire(asyncssh.SSHClientConnection):
    """One SSH connection. Give it a byte stream as an asyncio protocol, then await `logged_in`."""

    def __init__(
        self, login: Login, host_keys: HostKeys, authentication: Authentication, required_rsa_size: int, **settings: Any
    ) -> None:
        loop = asyncio.get_running_loop()
        options = asyncssh.SSHClientConnectionOptions(
            client_factory=lambda: authentication, known_hosts=([], [], []), **settings
        )
        options.required_rsa_size = required_rsa_size
        self.logged_in = options.waiter = loop.create_future()
        super().__init__(loop, options, wait="auth")
        self.server_methods = ""
        self.key_first = True
        """Offer a key without first asking which methods the host takes."""
        self.has_greeted = False
        """Our version went before this took the connection over."""
        self._asked_methods: bool | None = None
        self._login = login
        self._host_keys = host_keys
        self._agent_to_bind = authentication.credentials.agent
        self._pair: asyncssh.SSHKeyPair | None = None
        self._verified: bytes | None = None
        self._socket: socket.socket | None = None
        self._gathered: list[bytes] = []

    @property
    def _is_openssh(self) -> bool:
        return self._server_version.startswith(b"SSH-2.0-OpenSSH")

    def send_early(self, channel: asyncssh.SSHClientChannel[bytes], data: bytes) -> int:
        """Send stdin right behind the exec request, and return how many bytes went.

        OpenSSH opens a session with no window and grants one as it handles that request, so before it reads this.
        """
        if channel._send_window or not self._is_openssh:
            return 0
        data, size = data[:_EARLY_BYTES], channel._send_pktsize
        for start in range(0, len(data), size):
            channel.send_packet(MSG_CHANNEL_DATA, String(data[start : start + size]))
        return len(data)

    def silence(self, channel: asyncssh.SSHClientChannel[bytes]) -> None:
        """asyncssh words a log entry for each packet, wanted or not. Its dumps would hold the link's secret."""
        vars(channel).update(log_sent_packet=_ignore, log_received_packet=_ignore)

    def charge_window(self, channel: asyncssh.SSHClientChannel[bytes], count: int) -> None:
        """Account for `send_early`, now that the window has come."""
        channel._send_window = max(channel._send_window - count, 0)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._socket = transport.get_extra_info("socket")

    def data_received(self, data: bytes, datatype: int | None = None) -> None:
        super().data_received(data, datatype)
        if self._socket and hasattr(socket, "TCP_QUICKACK"):
            # Until its first command starts, sshd holds a small packet back until the last one is acknowledged.
            with suppress(OSError):
                self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)

    def command_started(self) -> None:
        self._socket = None

    def _validate_host_key(self, host: str, addr: str, port: int, key_data: bytes, alg: bytes) -> asyncssh.SSHKey:
        if key_data != self._verified:
            certificate = decode_ssh_certificate(key_data) if b"-cert-" in alg else None
            key = certificate.key if certificate else decode_ssh_public_key(key_data)
            assert certificate is None or isinstance(certificate, SSHOpenSSHCertificate)
            self._host_keys.verify(key, certificate, addr if self._socket else "")
            self._verified = key_data
        if self._host_keys.suspect:
            self._agent_forward_path = None
        # Trust is settled. asyncssh still checks the key's size and algorithm, and the signature.
        self._trusted_host_keys = self._trusted_ca_keys = None
        return super()._validate_host_key(host, addr, port, key_data, alg)

    def process_packet(self, pkttype: int, pktid: int, packet: SSHPacket) -> Any:
        if pkttype == MSG_USERAUTH_FAILURE:
            self.server_methods = SSHPacket(packet.get_remaining_payload()).get_string().decode(errors="replace")
        elif pkttype == MSG_NEWKEYS and isinstance(self._next_recv_encryption, GCMEncryption):
            self._next_recv_encryption = KeyedOnce(self._next_recv_encryption)
        return super().process_packet(pkttype, pktid, packet)

    def try_next_auth(self, *, next_method: bool = False) -> None:
        if self._asked_methods is None:
            self.key_first &= self._is_openssh and next(iter(self._preferred_auth or ()), None) == b"publickey"
            self._asked_methods = not self.key_first
            if self.key_first:
                self._auth_methods = [b"publickey"]
        nothing_left = len(self._auth_methods) <= next_method
        if nothing_left and not self._asked_methods and self.server_methods != "publickey":
            # The question is itself a method, "none", which lets in an account that needs no proof.
            self._asked_methods = True
            self._auth_methods.append(b"none")
        super().try_next_auth(next_method=next_method)

    async def public_key_auth_requested(self) -> asyncssh.SSHKeyPair | None:
        agent, self._agent_to_bind = self._agent_to_bind, None
        if agent:
            await self._bind_agent(agent)  # keys that are limited to certain hosts need this
        self._pair = await super().public_key_auth_requested()
        return self._pair

    async def send_userauth_request(self, method: bytes, *args: bytes, key: Any = None, trivial: bool = True) -> None:
        if key:
            with self._login.waiting_for_a_person():  # an agent may want a touch or a confirmation
                return await super().send_userauth_request(method, *args, key=key, trivial=trivial)
        if method == b"publickey" and isinstance(self._pair, FileKeyPair) and self._pair.file.private:
            # Signing costs nobody anything, so do not spend a round trip on asking whether the key would do.
            args, key, trivial = (Boolean(True), *args[1:]), self._pair, False
        await super().send_userauth_request(method, *args, key=key, trivial=trivial)

    def _consume_input(self, size: int) -> bytes:
        # asyncssh's own releases each view by hand, for PyPy, which takes 3% of a download.
        data = bytes(memoryview(self._inpbuf)[:size])
        del self._inpbuf[:size]
        return data

    def _send(self, data: bytes) -> None:
        if self.has_greeted and data == GREETING:
            return
        # sshd takes 32 KiB a packet, and a system call for each costs more than encrypting it.
        if len(data) >= _BULK_PACKET and not self._gathered:
            self._loop.call_soon(self._send_gathered)
        self._gathered.append(data)
        if len(data) < _BULK_PACKET or len(self._gathered) == _GATHERED_PACKETS:
            self._send_gathered()

    def _send_gathered(self) -> None:
        if self._gathered:
            data = b"".join(self._gathered)
            self._gathered.clear()
            # After a reset, asyncio warns of every write until it has told us.
            if self._transport and not self._transport.is_closing():
                super()._send(data)

    def _send_packet(self, pkttype: int, args: Any, handler: Any = None) -> None:
        # asyncssh puts an empty packet before each real one. That guards CBC ciphers, and only slows the others.
        if pkttype != MSG_IGNORE or b"cbc" in self._enc_alg_cs:
            super()._send_packet(pkttype, args, handler)


def _ignore(*_: object) -> None:
    pass
