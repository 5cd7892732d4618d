"""Detached jobs: commands that outlive this client and the helper."""

import shlex
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Literal, NamedTuple

from pydantic import AliasGenerator, ConfigDict
from pydantic.alias_generators import to_camel

from ptc_ssh.config.models import SandboxMode, SandboxPolicy
from ptc_ssh.link.call import Call
from ptc_ssh.link.link import Link
from ptc_ssh.services import process_wire as wire
from ptc_ssh.services.process_types import Environment, Word
from ptc_ssh.services.replies import Reply, checked


class Job(Reply):
    """A job as it was when asked. Times are milliseconds since the epoch, on the host's clock."""

    model_config = ConfigDict(alias_generator=AliasGenerator(validation_alias=to_camel))

    id: str
    label: str
    cwd: str
    status: Literal["running", "stopping", "completed", "killed", "failed"]
    detail: str | None = None
    exit_code: int | None = None
    signal: str | None = None
    started_at: wire.Size
    finished_at: wire.Size | None = None
    output_bytes: wire.Size
    lost_bytes: wire.Size = 0
    warning: str | None = None
    """From `start`: why this host will not let the job outlive the login."""


class JobOutput(NamedTuple):
    """`offset` is past the end of the piece before it when the log no longer holds what lay between."""

    offset: int
    data: bytes


class _Piece(Reply):
    offset: wire.Size
    size: wire.Size


class DetachedJobs:
    """Every detached job of the account on this host, whoever started it."""

    def __init__(self, link: Link) -> None:
        self._link = link

    async def start(
        self,
        argv: Sequence[Word],
        *,
        cwd: Word | None = None,
        env: Environment | None = None,
        timeout_ms: float | None = None,
        sandbox: SandboxPolicy | SandboxMode | None = None,
    ) -> Job:
        params = wire.start(argv, cwd, env)
        params.update(label=shlex.join(params["argv"]), timeout_ms=wire.duration("timeout_ms", timeout_ms))
        return checked(Job, await self._link.call("jobs.ops.start", params, policy=self._link.policy(sandbox)))

    async def list(self) -> Sequence[Job]:
        return checked(tuple[Job, ...], await self._link.call("jobs.ops.list_detached", {}))

    @asynccontextmanager
    async def output(
        self, job_id: str, *, offset: int = 0, follow: bool = False
    ) -> AsyncIterator[AsyncIterator[JobOutput]]:
        """Stdout and stderr as one stream, from `offset` to what is there now, or with `follow` to the job's end."""
        if offset < 0:
            raise ValueError(f"offset must be zero or more, not {offset}")
        async with self._link.open("jobs.ops.read", {"job_id": job_id, "offset": offset, "follow": follow}) as call:
            yield _pieces(call)

    async def wait(self, job_id: str, *, timeout_ms: float | None = None) -> Job:
        """The job once it has ended, or as it is when the time runs out."""
        params = {"job_id": job_id, "timeout_ms": wire.duration("timeout_ms", timeout_ms), "kill": False}
        return checked(Job, await self._link.call("jobs.ops.wait", params))

    async def kill(self, job_id: str) -> Job:
        """End the job's whole tree, and wait for that."""
        params = {"job_id": job_id, "timeout_ms": 2 * self._link.config.grace_ms + 10_000, "kill": True}
        return checked(Job, await self._link.call("jobs.ops.wait", params))


async def _pieces(call: Call) -> AsyncIterator[JobOutput]:
    data = b""
    async for event in call.events():
        piece = checked(_Piece, event)
        offset, end = piece.offset, piece.offset + piece.size
        while offset < end and (data := data or await call.read(1)):
            part, data = data[: end - offset], data[end - offset :]
            yield JobOutput(offset, part)
            offset += len(part)
    await call.result()
