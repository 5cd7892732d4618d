"""Runs programs of one language on a backend's host, each in a fresh confined process."""

import asyncio
import os
import posixpath
from typing import get_args

import anyio

from ptc_ssh.config.models import SandboxMode, SandboxPolicy
from ptc_ssh.errors import ClosedError
from ptc_ssh.link.link import Link
from ptc_ssh.runtime.names import check_bindings
from ptc_ssh.runtime.policy import narrowed
from ptc_ssh.runtime.run import Run
from ptc_ssh.runtime.types import Language, Omitted, RunError, RunRequest, RunResult, RunSpec, TimeoutLimits


class Runtime:
    isolation = "process"
    """A label only. What a program may touch is up to its sandbox policy."""

    def __init__(self, link: Link, language: Language) -> None:
        if language not in get_args(Language):
            raise ValueError(f"there is no runtime for {language!r}; choose {' or '.join(get_args(Language))}")
        config = link.config
        self.language = language
        self.timeout = TimeoutLimits(min(config.timeout_ms, config.max_timeout_ms), config.max_timeout_ms)
        self._link = link
        self._policy = narrowed(config.sandbox, config.program_sandbox)
        self._runs: dict[asyncio.Task[RunResult], Run] = {}
        self._closed = False
        link.send_ahead("programs.run.warm", {"language": language}, self._policy)

    def resolve(self, request: RunRequest) -> RunSpec:
        """Fill in the defaults and cap the timeout. The backend must have connected, for its workspace to be known."""
        self._check_open()
        timeout_ms = request.timeout_ms
        if isinstance(timeout_ms, Omitted):
            timeout_ms = self.timeout.default_ms
        elif timeout_ms is not None:
            _check_timeout(timeout_ms)
            timeout_ms = min(timeout_ms, self.timeout.max_ms)
        return RunSpec(
            program=request.program,
            bindings=request.bindings,
            cwd=self._absolute(request.cwd and os.fspath(request.cwd)),
            timeout_ms=timeout_ms,
            sandbox=self._policy_for(request.sandbox),
            cancellation=request.cancellation,
            on_log=request.on_log,
        )

    async def run(self, spec: RunSpec) -> RunResult:
        """Run a program to its end. A failure is the result's `error`; only misuse raises.

        If the calling task is cancelled, the program's processes are ended before the cancellation goes on.
        """
        self._check_open()
        self._check_spec(spec)
        run = Run(self._link, self.language, spec)
        task = asyncio.create_task(run.execute())
        self._runs[task] = run
        task.add_done_callback(self._runs.pop)
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            run.stop(RunError("abort", "the caller was cancelled"))
            with anyio.CancelScope(shield=True):
                await asyncio.wait([task])
            raise

    async def aclose(self) -> None:
        """Abort every run and wait until their processes are gone."""
        self._closed = True
        for run in self._runs.values():
            run.stop(RunError("abort", "the runtime was closed"))
        if self._runs:
            await asyncio.wait(self._runs)

    def _policy_for(self, sandbox: SandboxPolicy | SandboxMode | None) -> SandboxPolicy:
        """A mode keeps the programs' other settings."""
        if isinstance(sandbox, str):
            return self._policy.model_copy(update={"mode": self._link.policy(sandbox).mode})
        return self._policy if sandbox is None else self._link.policy(sandbox)

    def _absolute(self, cwd: str | None) -> str:
        if cwd and posixpath.isabs(cwd):
            return cwd
        host = self._link.host
        if cwd and cwd.partition("/")[0] == "~":
            return host.home + cwd[1:]
        return posixpath.join(host.workspace, cwd) if cwd else host.workspace

    def _check_open(self) -> None:
        if self._closed:
            raise ClosedError("this runtime has been closed")

    def _check_spec(self, spec: RunSpec) -> None:
        if not isinstance(spec, RunSpec) or not isinstance(spec.sandbox, SandboxPolicy):
            raise TypeError("run takes a RunSpec with a SandboxPolicy; make one with runtime.resolve(request)")
        if not isinstance(spec.program, str):
            raise TypeError(f"the program must be a str, not {type(spec.program).__name__}")
        if not posixpath.isabs(spec.cwd):
            raise ValueError(f"cwd must be absolute, not {spec.cwd!r}; runtime.resolve(request) makes it so")
        if spec.timeout_ms is not None:
            _check_timeout(spec.timeout_ms)
            if spec.timeout_ms > self.timeout.max_ms:
                raise ValueError(f"timeout_ms is over {self.timeout.max_ms:.10g}; runtime.resolve(request) caps it")
        check_bindings(spec.bindings)


def _check_timeout(timeout_ms: object) -> None:
    if isinstance(timeout_ms, bool) or not isinstance(timeout_ms, int | float) or not 0 < timeout_ms < float("inf"):
        raise ValueError(f"timeout_ms must be a positive, finite number, or None for no deadline, not {timeout_ms!r}")
