"""The keys and certificates to offer a host, in the order that `ssh` offers them."""

import copy
import os
import time
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import asyncssh
from asyncssh.public_key import decode_ssh_certificate

from ptc_ssh.transport.hop import Hop
from ptc_ssh.transport.login import Login
from ptc_ssh.transport.native.key_files import FileKeyPair, KeyFile

_DEFAULT_FILES = [f"~/.ssh/id_{kind}" for kind in ("rsa", "ecdsa", "ecdsa_sk", "ed25519", "ed25519_sk")]


@dataclass(frozen=True)
class Offer:
    label: str
    pair: asyncssh.SSHKeyPair


def agent_path(hop: Hop) -> str:
    value = hop.get("identityagent", "SSH_AUTH_SOCK")
    if value == "SSH_AUTH_SOCK" or value.startswith("$"):
        return os.environ.get(value.strip("${}"), "")
    return hop.expand_home(value)


class Credentials:
    """Read afresh for each login. `offered` and `notes` explain a refusal."""

    def __init__(self, hop: Hop, login: Login) -> None:
        self.offered: list[str] = []
        self.notes: list[str] = []
        path = agent_path(hop)
        self.agent = asyncssh.SSHAgentClient(path) if path else None
        self._hop = hop
        self._login = login
        self._held: list[asyncssh.SSHKeyPair] = []

    async def pairs(self) -> AsyncGenerator[asyncssh.SSHKeyPair]:
        await self._list_agent()
        files = [KeyFile(path, self._hop, self._login, self.notes) for path in self._identity_paths()]
        listed = [offer for path in self._hop.paths("certificatefile") if (offer := self._certified(path, files))]
        from_files = {file: self._offers_of(file, files) for file in files}
        named = {offer.pair.public_data for offers in from_files.values() for offer in offers}
        held = sorted(self._held, key=lambda pair: pair.public_data not in named)
        if self._hop.flag("identitiesonly"):
            held = [pair for pair in held if pair.public_data in named]
        from_agent = [Offer(f"{pair.get_comment(errors='replace') or 'a key'} (agent)", pair) for pair in held]

        seen: set[bytes] = set()
        for file, offers in [(None, listed + from_agent), *from_files.items()]:
            # An old-style locked key with no .pub shows its public half only once it is unlocked.
            if file and not file.public and await file.unlock():
                offers = self._offers_of(file, files)
            for offer in offers:
                if offer.pair.public_data not in seen:
                    seen.add(offer.pair.public_data)
                    self._note_offer(offer)
                    yield offer.pair

    async def aclose(self) -> None:
        if self.agent:
            self.agent.close()
            await self.agent.wait_closed()

    def _identity_paths(self) -> list[str]:
        paths = list(dict.fromkeys(self._hop.paths("identityfile", _DEFAULT_FILES)))
        found = [path for path in paths if os.path.exists(path) or os.path.exists(f"{path}.pub")]
        defaults = {self._hop.expand_home(path) for path in (*_DEFAULT_FILES, "~/.ssh/id_xmss", "~/.ssh/id_dsa")}
        self.notes += [f"IdentityFile {path} does not exist." for path in paths if path not in {*found, *defaults}]
        return found

    async def _list_agent(self) -> None:
        if self.agent:
            try:
                self._held = list(await self.agent.get_keys())
            except ValueError:
                self.notes.append(f"The agent at {agent_path(self._hop)} does not answer: check SSH_AUTH_SOCK.")
        elif self._hop.get("identityagent", "SSH_AUTH_SOCK"):
            self.notes.append(
                "No agent was found. If the key is in one, pass SSH_AUTH_SOCK to this process, or set IdentityAgent "
                "in ssh_config."
            )

    def _offers_of(self, file: KeyFile, files: list[KeyFile]) -> list[Offer]:
        offers = [self._certified(file.path, files)]
        if file.public:
            pair = self._signer(file.public, files)
            offers.append(Offer(file.path, pair) if pair else None)
            if not self._hop.paths("certificatefile"):
                offers += [self._certified(f"{file.path}-cert{suffix}", files) for suffix in ("", ".pub")]
        return [offer for offer in offers if offer]

    def _certified(self, path: str, files: list[KeyFile]) -> Offer | None:
        try:
            certificate = asyncssh.import_certificate(Path(path).read_bytes())
        except OSError, ValueError:
            return None
        for held in self._held:
            if held.public_data == certificate.public_data:
                return Offer(path, held)
        if pair := self._signer(certificate.key, files):
            pair = copy.copy(pair)
            pair.set_certificate(certificate)
            return Offer(path, pair)
        self.notes.append(f"The private key of the certificate {path} is in no IdentityFile and in no agent.")
        return None

    def _signer(self, public: asyncssh.SSHKey, files: list[KeyFile]) -> asyncssh.SSHKeyPair | None:
        for held in self._held:
            if held.public_data == public.public_data:
                return held
        matching = [file for file in files if file.public and file.public.public_data == public.public_data]
        return next((FileKeyPair(file, public) for file in matching if file.usable()), None)

    def _note_offer(self, offer: Offer) -> None:
        self.offered.append(offer.label)
        if offer.pair.has_cert:
            with suppress(ValueError):
                end = decode_ssh_certificate(offer.pair.public_data).expire_time
                if end is not None and end <= time.time():
                    when = time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(end))
                    self.notes.insert(0, f"The certificate {offer.label} expired at {when}: get a new one.")
