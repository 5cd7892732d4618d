"""Private keys in files. One that is locked is unlocked only once the host has said that it would take it."""

import asyncio
import os
import shlex
from contextlib import suppress
from pathlib import Path

import asyncssh

from ptc_ssh.transport.hop import Hop
from ptc_ssh.transport.login import Login


class KeyFile:
    """One IdentityFile. Why it cannot be used goes into `notes`."""

    def __init__(self, path: str, hop: Hop, login: Login, notes: list[str]) -> None:
        self.path = path
        self.private: asyncssh.SSHKey | None = None
        self.public = _read_public(f"{path}.pub") or _read_public(path)
        self._hop = hop
        self._login = login
        self._notes = notes
        self._data = b""

    def usable(self) -> bool:
        """Whether it holds a private key, locked or not, that we may sign with."""
        if self._data:
            return True
        try:
            with open(self.path, "rb") as file:
                status, data = os.fstat(file.fileno()), file.read()
        except OSError as error:
            return self._unusable(f"cannot be read: {error.strerror}")
        if b"PRIVATE KEY" not in data:
            return self._unusable("is not a private key, and no agent holds its private half")
        if status.st_uid == os.getuid() and status.st_mode & 0o077:
            return self._unusable(f"was ignored because others can read it: run chmod 600 {shlex.quote(self.path)}")
        if self.public and self.public.algorithm.startswith(b"sk-"):
            return self._unusable('is a hardware key: add it to an agent, or set transport = "openssh"')
        try:
            self.private = _import(data, None)
        except ValueError as error:
            if not str(error).startswith("Passphrase"):
                return self._unusable(f"cannot be loaded: {error}")
        self._data = data
        return True

    async def unlock(self) -> asyncssh.SSHKey | None:
        if not self.usable():
            return None
        can_ask = self._login.can_ask and not self._hop.flag("batchmode")
        for _ in range(int(self._hop.get("numberofpasswordprompts", "3")) if can_ask and not self.private else 0):
            passphrase = await self._login.ask(self._hop.name, "passphrase", f"Passphrase for the key {self.path}:")
            if not passphrase:
                break
            with suppress(ValueError):
                self.private = await asyncio.to_thread(_import, self._data, passphrase)
                break
        if self.private:
            self.public = self.public or self.private.convert_to_public()
        else:
            self._unusable(f"is locked with a passphrase: run ssh-add {shlex.quote(self.path)}")
        return self.private

    def _unusable(self, reason: str) -> bool:
        self._notes.insert(0, f"The key {self.path} {reason}.")
        return False


class FileKeyPair(asyncssh.SSHKeyPair):
    def __init__(self, file: KeyFile, public: asyncssh.SSHKey) -> None:
        algorithms = public.sig_algorithms
        super().__init__(public.algorithm, public.algorithm, algorithms, algorithms, public.public_data, None)
        self.file = file

    async def sign_async(self, data: bytes) -> bytes:
        private = await self.file.unlock()
        if private is None:
            raise ValueError("the key is locked")  # asyncssh moves on to the next key
        return private.sign(data, self.sig_algorithm)


def _import(data: bytes, passphrase: str | None) -> asyncssh.SSHKey:
    # Testing an RSA key's primes takes longer than the rest of the login, and the key is the user's own.
    return asyncssh.import_private_key(data, passphrase, unsafe_skip_rsa_key_validation=True)


def _read_public(path: str) -> asyncssh.SSHKey | None:
    try:
        data = Path(path).read_bytes()
        with suppress(ValueError):
            return asyncssh.import_public_key(data)
        return asyncssh.import_public_key(b" ".join(data.split()[:2]))  # the comment may be in any encoding
    except OSError, ValueError:
        return None
