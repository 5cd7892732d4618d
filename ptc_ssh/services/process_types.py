"""What goes into the process service and what comes out of it."""

import os
import signal as signals
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from ptc_ssh.services.sandbox import SandboxFacts
from remote_bootstrap.processes.collect import decode

Word = str | bytes | os.PathLike[str]
Environment = Mapping[str, str | None]


@dataclass(frozen=True, slots=True)
class Collect:
    """Keep a stream's last `max_bytes`. With `spill`, one that overflows also goes to a file on the host."""

    max_bytes: int
    spill: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.max_bytes, int) or self.max_bytes < 1:
            raise ValueError(f"max_bytes must be a positive integer, not {self.max_bytes!r}")


Output = Literal["ignore", "pipe", "inherit"] | Collect


@dataclass(frozen=True, kw_only=True, slots=True)
class SpawnSpec:
    """A process, in full. "inherit" means this process's own stream; `bytes` for stdin are written, then it ends."""

    argv: Sequence[Word]
    cwd: Word
    stdin: Literal["ignore", "pipe", "inherit"] | bytes
    stdout: Output
    stderr: Output
    grace_ms: float
    env: Environment = field(default_factory=dict)
    control: bool = False
    """Give the process a two-way byte stream as descriptor 7."""
    outlive: bool = False
    """Leave the process running when its handle and the backend close."""


@dataclass(frozen=True)
class CollectedOutput:
    """`data` is the whole stream, or its tail when `truncated`."""

    data: bytes = b""
    truncated: bool = False
    total_bytes: int = 0
    spill_path: str | None = None
    """A file on the host with the first `spill_bytes` of a truncated stream. It goes when the backend closes."""
    spill_bytes: int = 0

    @cached_property
    def text(self) -> str:
        """`data` as UTF-8, with U+FFFD for what is not."""
        return decode(self.data, cut=self.truncated)[0]


@dataclass(frozen=True, kw_only=True)
class Exit:
    """How a process ended. A process that was stopped for taking too long may still exit with 0."""

    exit_code: int | None
    signal: str | None
    timed_out: bool = False

    @property
    def status(self) -> int:
        """As a shell reports it: the exit code, or 128 plus the signal's number."""
        if self.exit_code is not None:
            return self.exit_code
        return 128 + signals.Signals.__members__.get(self.signal or "", signals.SIGKILL)


@dataclass(frozen=True, kw_only=True)
class CompletedProcess(Exit):
    stdout: CollectedOutput
    stderr: CollectedOutput
    sandbox: SandboxFacts
    workspace_gone: bool = False
    """The workspace was no longer there when the command ended."""
