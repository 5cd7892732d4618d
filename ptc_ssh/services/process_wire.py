"""The process operations' requests and replies: checking the caller's side, and the host's."""

import os
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field

from ptc_ssh.errors import OperationError
from ptc_ssh.link.call import Call
from ptc_ssh.services.process_types import (
    Collect,
    CollectedOutput,
    CompletedProcess,
    Environment,
    Exit,
    Output,
    Word,
)
from ptc_ssh.services.replies import Alike, Reply
from ptc_ssh.services.sandbox import SandboxFacts
from remote_bootstrap.names import escape

STDIN, CONTROL = 3, 7
_NO_OUTPUT = CollectedOutput()

Size = Annotated[int, Field(ge=0)]


class Started(Reply):
    pid: int


class Ended(Reply):
    exit_code: Annotated[int, Field(ge=0, le=255)] | None
    signal: str | None
    timed_out: bool
    survivors: bool = False

    def as_exit(self) -> Exit:
        return Exit(exit_code=self.exit_code, signal=self.signal, timed_out=self.timed_out)


class _Truncated(Reply):
    totalBytes: Size
    spillPath: str | None = None
    spillBytes: Size = 0


class _Finished(Ended):
    truncated: tuple[_Truncated | None, _Truncated | None] = (None, None)
    sandbox: SandboxFacts
    workspace_gone: bool


_checked_finish = Alike(_Finished)


def word(value: Word) -> str:
    text = os.fsdecode(value)
    if "\0" in text:
        raise ValueError(f"{text!r:.80} holds a NUL character, which no argument, path or variable can")
    return escape(text)


def words(argv: Sequence[Word]) -> list[str]:
    if isinstance(argv, str | bytes):
        raise TypeError(f'argv is a list, and no shell reads it; for a shell command pass ["sh", "-c", {argv!r:.80}]')
    if not argv or not os.fspath(argv[0]):
        raise ValueError("argv must start with a program's name")
    return [word(item) for item in argv]


def variables(env: Environment | None) -> dict[str, str | None]:
    for name in env or ():
        if not name or "=" in name:
            raise ValueError(f"{name!r} cannot name an environment variable")
    return {word(name): None if value is None else word(value) for name, value in (env or {}).items()}


def duration(name: str, milliseconds: float | None) -> float | None:
    if milliseconds is not None and not 0 <= milliseconds < float("inf"):
        raise ValueError(f"{name} must be zero or more, and finite, not {milliseconds!r}")
    return milliseconds


def start(argv: Sequence[Word], cwd: Word | None, env: Environment | None) -> dict[str, Any]:
    """The parameters that every way of starting a process has."""
    return {"argv": words(argv), "cwd": None if cwd is None else word(cwd), "env": variables(env)}


def output(mode: Output) -> Any:
    if isinstance(mode, Collect):
        return {"limit": mode.max_bytes, "spill": mode.spill}
    if mode not in ("ignore", "pipe", "inherit"):
        raise ValueError(f'stdout and stderr take "ignore", "pipe", "inherit" or a Collect, not {mode!r}')
    return None if mode == "ignore" else "pipe"


class Gathered:
    """The collected streams of one call, which the host sends just ahead of its result."""

    def __init__(self, call: Call, modes: Sequence[Output]) -> None:
        self._chunks: tuple[list[bytes], list[bytes]] = [], []
        self._room = [mode.max_bytes if isinstance(mode, Collect) else 0 for mode in modes]
        for index, room in enumerate(self._room):
            if room:
                call.on_data(index + 1, lambda data, index=index: self._add(index, data))  # type: ignore[misc]

    def completed(self, value: Any) -> CompletedProcess:
        if min(self._room) < 0:
            raise OperationError("BAD_REPLY", "the host sent more output than was asked for")
        reply = _checked_finish(value)
        stdout, stderr = map(_collected, self._chunks, reply.truncated, strict=True)
        return CompletedProcess(
            exit_code=reply.exit_code,
            signal=reply.signal,
            timed_out=reply.timed_out,
            stdout=stdout,
            stderr=stderr,
            sandbox=reply.sandbox,
            workspace_gone=reply.workspace_gone,
        )

    def _add(self, index: int, data: bytes) -> None:
        self._room[index] -= len(data)
        if self._room[index] >= 0:
            self._chunks[index].append(data)


def _collected(chunks: list[bytes], cut: _Truncated | None) -> CollectedOutput:
    data = b"".join(chunks)
    if cut is not None:
        return CollectedOutput(data, True, cut.totalBytes, cut.spillPath, cut.spillBytes)
    return CollectedOutput(data, False, len(data)) if data else _NO_OUTPUT


async def feed(call: Call, data: bytes) -> None:
    """In pieces, so that a process which stops reading stops the sending."""
    piece = 1024 * 1024
    for offset in range(0, len(data), piece):
        if call.done:
            return
        await call.write(STDIN, data[offset : offset + piece])
    call.end(STDIN)
