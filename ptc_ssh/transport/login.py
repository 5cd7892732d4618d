"""One attempt to log in: its deadline, and the person whom it may ask."""

import asyncio
import inspect
import logging
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from ptc_ssh.errors import AuthenticationError, ConnectError, UnreachableError
from ptc_ssh.transport.programs import printable
from ptc_ssh.transport.prompts import Prompt, PromptCallback, PromptKind, no_prompts
from ptc_ssh.transport.terminal import ask_at_terminal, has_terminal

log = logging.getLogger("ptc_ssh")

CANNOT_ASK = "Run this at a terminal, or pass a `prompt` callback."


class NeedsOpenSshError(ConnectError):
    """Only the system's `ssh` can reach the host as it is set up."""

    def __init__(self, host: str, need: str) -> None:
        super().__init__(f'{host} needs {need}, which only OpenSSH has. Install `ssh`, and set transport = "openssh".')


class Login:
    def __init__(self, timeout_s: float, prompt: PromptCallback | None) -> None:
        self.timeout_s = timeout_s
        self._prompt = prompt or (ask_at_terminal if has_terminal() else no_prompts)
        self._timeout: asyncio.Timeout | None = None

    @property
    def can_ask(self) -> bool:
        return self._prompt is not no_prompts

    @asynccontextmanager
    async def deadline(self, host: str, timeout_s: float | None = None) -> AsyncIterator[None]:
        timeout_s = timeout_s or self.timeout_s
        try:
            async with asyncio.timeout(timeout_s) as self._timeout:
                yield
        except TimeoutError:
            raise UnreachableError(
                f"{host} did not answer within {timeout_s:g} s. Check the address and the network (a VPN, a firewall), "
                "or raise `connect_timeout_s`."
            ) from None
        finally:
            self._timeout = None

    @contextmanager
    def waiting_for_a_person(self) -> Iterator[None]:
        """Stop the clock. It starts afresh afterwards."""
        self._move_deadline(None)
        try:
            yield
        finally:
            self._move_deadline(asyncio.get_running_loop().time() + self.timeout_s)

    async def ask(self, host: str, kind: PromptKind, text: str, *, echo: bool = False) -> str | None:
        lines = "\n".join(printable(line) for line in text.strip().splitlines())
        prompt = Prompt(host, kind, f"{lines} ", echo)
        with self.waiting_for_a_person():
            try:
                # A plain callback may block on a person, and the loop has other connections to serve.
                answer = await asyncio.to_thread(self._prompt, prompt)
                return await answer if inspect.isawaitable(answer) else answer
            except Exception as error:
                raise AuthenticationError(f"Asking about the login to {host} failed: {error!r}.") from error

    def _move_deadline(self, when: float | None) -> None:
        if self._timeout and not self._timeout.expired():
            self._timeout.reschedule(when)
