"""A backend: one host's files, processes, sandbox and program runtimes."""

import os
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import anyio

from ptc_ssh.config.load import resolve_config
from ptc_ssh.config.models import BackendConfig, SandboxMode, SandboxPolicy
from ptc_ssh.errors import SandboxUnavailableError
from ptc_ssh.link.host import ConnectionEvent
from ptc_ssh.link.link import Link
from ptc_ssh.runtime.types import Language
from ptc_ssh.services.sandbox import SandboxFacts
from ptc_ssh.tracing import ReconnectSpans
from ptc_ssh.transport import PromptCallback

if TYPE_CHECKING:
    from ptc_ssh.runtime.runtime import Runtime
    from ptc_ssh.services.forward import ForwardedPort
    from ptc_ssh.services.fs import FileSystem
    from ptc_ssh.services.subprocess import Subprocess


def connect(
    target: str | BackendConfig | None = None,
    *,
    config_file: str | os.PathLike[str] | None = None,
    prompt: PromptCallback | None = None,
    **fields: Any,
) -> "Backend":
    """The backend for `target`; any config field can be a keyword. `prompt` answers login questions.

    `async with` connects and closes. Without it, the first operation connects, and `aclose` is yours to call.
    """
    return Backend(resolve_config(target, config_file=config_file, **fields), prompt)


class Backend:
    """All that it does is under its sandbox policy, unless a call passes another."""

    def __init__(self, config: BackendConfig, prompt: PromptCallback | None = None) -> None:
        self.config = config
        self.link = Link(config, prompt)
        self.name = self.link.name
        self._runtimes: dict[Language, Runtime] = {}
        spans = ReconnectSpans(self.name)
        self.link.subscribe(lambda event: spans.note(event.state, event.detail))

    async def __aenter__(self) -> Self:
        try:
            await self.link.start()
        except BaseException:
            await self.aclose()
            raise
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.aclose()

    def __repr__(self) -> str:
        return f"<Backend {self.name}>"

    @property
    def workspace(self) -> str:
        """The real path on the host at which relative paths start."""
        return self.link.host.workspace

    @property
    def sandbox(self) -> SandboxFacts:
        """How work is confined here. Raises `SandboxUnavailableError` if it cannot be."""
        host = self.link.host
        if host.sandbox_problem is not None:
            raise SandboxUnavailableError("SANDBOX_UNAVAILABLE", host.sandbox_problem)
        facts = host.sandbox
        gaps = tuple(facts.get("gaps", ()))
        return SandboxFacts(self.config.sandbox.mode, False, facts.get("enforcement"), facts.get("backend"), gaps)

    @cached_property
    def fs(self) -> "FileSystem":
        from ptc_ssh.services.fs import FileSystem

        return FileSystem(self.link)

    @cached_property
    def subprocess(self) -> "Subprocess":
        from ptc_ssh.services.subprocess import Subprocess

        return Subprocess(self.link)

    def runtime(self, language: Language = "python") -> "Runtime":
        """The runtime for `language`. The first call starts its warm process."""
        if language not in self._runtimes:
            from ptc_ssh.runtime.runtime import Runtime

            self._runtimes[language] = Runtime(self.link, language)
        return self._runtimes[language]

    def forward_port(
        self, port: int, *, local_port: int = 0, sandbox: SandboxPolicy | SandboxMode | None = None
    ) -> AbstractAsyncContextManager["ForwardedPort"]:
        """While its block lasts, a port on this machine's loopback leads to `port` on the host's."""
        from ptc_ssh.services.forward import forward_port

        return forward_port(self.link, port, local_port=local_port, sandbox=sandbox)

    def policy(self, sandbox: SandboxPolicy | SandboxMode | None = None) -> SandboxPolicy:
        """This backend's policy, with another mode if one is given."""
        return self.link.policy(sandbox)

    def on_connection(self, callback: Callable[[ConnectionEvent], None]) -> Callable[[], None]:
        """Tell `callback` of each change in the link's state. Returns the function that stops it."""
        return self.link.subscribe(callback)

    async def aclose(self) -> None:
        """Abort what is running, end every process that is not detached, and disconnect."""
        with anyio.CancelScope(shield=True):
            try:
                for runtime in self._runtimes.values():
                    await runtime.aclose()
            finally:
                await self.link.aclose()
