"""Running commands on the host."""

import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from ptc_ssh.config.models import SandboxMode, SandboxPolicy
from ptc_ssh.link.link import Link
from ptc_ssh.services import process_wire as wire
from ptc_ssh.services.process_types import Collect, CompletedProcess, Environment, SpawnSpec, Word

if TYPE_CHECKING:
    from ptc_ssh.services.jobs import DetachedJobs
    from ptc_ssh.services.process import Process, Terminal

_RUN = "processes.ops.run"


class Subprocess:
    """`argv` is literal, `cwd` is relative to the workspace, and `env` goes over the host's; `None` there deletes."""

    def __init__(self, link: Link) -> None:
        self._link = link

    @cached_property
    def jobs(self) -> "DetachedJobs":
        from ptc_ssh.services.jobs import DetachedJobs

        return DetachedJobs(self._link)

    async def run(
        self,
        argv: Sequence[Word],
        *,
        cwd: Word | None = None,
        env: Environment | None = None,
        input: bytes | str | None = None,
        timeout_ms: float | None = None,
        max_bytes: int | None = None,
        outlive: bool = False,
        sandbox: SandboxPolicy | SandboxMode | None = None,
    ) -> CompletedProcess:
        """Run a command to its end. Any exit is a result: a program that is missing gives 127, as in a shell.

        The timeout, and cancellation, end the command's whole tree. What it leaves running when it exits by itself
        lasts until the backend closes, or with `outlive` beyond that.
        """
        collect = Collect(self._link.config.max_run_bytes if max_bytes is None else max_bytes)
        data = input.encode() if isinstance(input, str) else input
        params = {
            **wire.start(argv, cwd, env),
            "stdin": bool(data),
            "outputs": [wire.output(collect)] * 2,
            "grace_ms": None,
            "timeout_ms": wire.duration("timeout_ms", timeout_ms),
            "outlive": outlive,
        }
        async with self._link.open(_RUN, params, policy=self._link.policy(sandbox)) as call:
            if not data:
                call.hurry()
            gathered = wire.Gathered(call, (collect, collect))
            if data:
                await wire.feed(call, data)
            return gathered.completed(await call.result())

    @asynccontextmanager
    async def spawn(
        self, spec: SpawnSpec, *, sandbox: SandboxPolicy | SandboxMode | None = None
    ) -> AsyncIterator["Process"]:
        """Start a process; one that cannot start raises `OSError`. Leaving the block ends its tree and waits."""
        from ptc_ssh.services.process import Process

        if not isinstance(spec.stdin, bytes) and spec.stdin not in ("ignore", "pipe", "inherit"):
            raise ValueError(f'stdin takes "ignore", "pipe", "inherit" or bytes, not {spec.stdin!r:.80}')
        params = {
            **wire.start(spec.argv, spec.cwd, spec.env),
            "stdin": spec.stdin != "ignore",
            "outputs": [wire.output(spec.stdout), wire.output(spec.stderr)],
            "grace_ms": wire.duration("grace_ms", spec.grace_ms),
            "timeout_ms": None,
            "outlive": spec.outlive,
            "control": spec.control,
            "held": True,
        }
        policy = self._link.policy(sandbox)
        async with (
            self._link.open(_RUN, params, policy=policy) as call,
            Process(self._link, call, spec, policy)._held() as process,
        ):
            yield process

    @asynccontextmanager
    async def spawn_terminal(
        self,
        argv: Sequence[Word],
        *,
        cwd: Word | None = None,
        env: Environment | None = None,
        rows: int = 24,
        columns: int = 80,
        term: str = "xterm-256color",
        grace_ms: float | None = None,
        sandbox: SandboxPolicy | SandboxMode | None = None,
    ) -> AsyncIterator["Terminal"]:
        """Start a process on a new pseudo-terminal. Leaving the block hangs up, ends its tree and waits."""
        from ptc_ssh.services.process import Terminal, terminal_size

        params = {
            **wire.start(argv, cwd, {"TERM": term, **(env or {})}),
            **terminal_size(rows, columns),
            "grace_ms": wire.duration("grace_ms", grace_ms),
        }
        async with (
            self._link.open("terminals.ops.run", params, policy=self._link.policy(sandbox)) as call,
            Terminal(self._link, call)._held() as terminal,
        ):
            yield terminal

    async def resolve_executable(
        self, name: Word, *, env: Environment | None = None, sandbox: SandboxPolicy | SandboxMode | None = None
    ) -> str:
        """Check an absolute path, or find a bare name on the host's PATH. A miss raises `FileNotFoundError`."""
        text = wire.word(name)
        if not text or ("/" in text and not os.path.isabs(text)):
            raise ValueError(f"{text!r} is neither a bare name nor an absolute path")
        params = {"name": text, "env": wire.variables(env)}
        return str(await self._link.call("processes.ops.resolve_executable", params, policy=self._link.policy(sandbox)))
