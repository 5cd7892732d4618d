"""Answering a host's demands for proof, and explaining a refusal."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import asyncssh

from ptc_ssh.errors import AuthenticationError
from ptc_ssh.transport.hop import Hop
from ptc_ssh.transport.login import CANNOT_ASK, Login
from ptc_ssh.transport.native.credentials import Credentials
from ptc_ssh.transport.native.host_keys import HostKeys
from ptc_ssh.transport.programs import printable

_METHODS = {
    "publickey": "pubkeyauthentication",
    "keyboard-interactive": "kbdinteractiveauthentication",
    "password": "passwordauthentication",
}


def allowed_methods(hop: Hop) -> list[str]:
    preferred = hop.get("preferredauthentications", ",".join(_METHODS)).split(",")
    return [method for method in preferred if method in _METHODS and hop.flag(_METHODS[method], True)]


class Authentication(asyncssh.SSHClient):
    def __init__(self, hop: Hop, login: Login, host_keys: HostKeys) -> None:
        self.credentials = Credentials(hop, login)
        self.banner = ""
        self._hop = hop
        self._login = login
        self._host_keys = host_keys
        self._pairs = self.credentials.pairs()
        self._tries: Counter[str] = Counter()
        self._answered = self._declined = False
        self._who = f"{hop.user}@{hop.name}"

    async def aclose(self) -> None:
        with suppress(RuntimeError):  # it is waiting for an answer, and ends with the connection
            await self._pairs.aclose()
        await self.credentials.aclose()

    def refusal(self, reason: str = "") -> AuthenticationError:
        offered, notes = self.credentials.offered, list(dict.fromkeys(self.credentials.notes))
        if "too many" in reason.lower():
            notes.insert(0, "It stopped after too many tries: set IdentityFile and `IdentitiesOnly yes` in ssh_config.")
        if self._answered:
            notes.insert(0, "The password or code was not accepted.")
        elif self._declined:
            notes.append("It asked for a password or a code, and none was given.")
        elif self._tries and not self._login.can_ask:
            notes.append(f"It would take a password or a code. {CANNOT_ASK}")
        if self._hop.flag("gssapiauthentication") and "gssapi" in reason:
            notes.append('For Kerberos, set transport = "openssh".')
        if self.banner:
            notes.append(f"The host said: {printable(self.banner)[-300:]}")
        keys = f"Keys offered: {printable(', '.join(offered))}." if offered else "There was no key to offer."
        remedy = "Check the user name, and that the key is in its ~/.ssh/authorized_keys."
        return AuthenticationError(" ".join([f"{self._who} refused the login.", *notes, keys, remedy]))

    def auth_banner_received(self, msg: str, lang: str) -> None:
        self.banner = msg

    async def public_key_auth_requested(self) -> list[asyncssh.SSHKeyPair] | None:
        pair = await anext(self._pairs, None)
        return [pair] if pair else None

    async def password_auth_requested(self) -> str | None:
        if not self._may_try("password"):
            return None
        return self._note(await self._login.ask(self._hop.name, "password", f"{self._who}'s password:"))

    def password_change_requested(self, prompt: str, lang: str) -> tuple[str, str]:
        raise AuthenticationError(f"The password of {self._who} has expired. Change it with `ssh {self._hop.name}`.")

    def kbdint_auth_requested(self) -> str | None:
        return "" if self._may_try("challenge") else None

    async def kbdint_challenge_received(
        self, name: str, instructions: str, lang: str, prompts: Sequence[tuple[str, bool]]
    ) -> list[str] | None:
        answers = []
        heading = f"{name}\n{instructions}\n"
        for text, echo in prompts:
            # The prefix keeps a host from posing as a local question, such as the one for a key's passphrase.
            question = f"({self._who}) {f'{heading}{text}'.lstrip()}"
            answer = self._note(await self._login.ask(self._hop.name, "challenge", question, echo=echo))
            if answer is None:
                return None
            answers.append(answer)
            heading = ""
        return answers

    def _may_try(self, kind: str) -> bool:
        self._tries[kind] += 1
        if self._declined or self._host_keys.suspect or self._hop.flag("batchmode") or not self._login.can_ask:
            return False
        return self._tries[kind] <= int(self._hop.get("numberofpasswordprompts", "3"))

    def _note(self, answer: str | None) -> str | None:
        self._declined |= answer is None
        self._answered |= answer is not None
        return answer
