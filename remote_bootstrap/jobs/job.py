"""What the job tools need of a job, whoever runs it."""

from __future__ import annotations

import time

from remote_bootstrap.jobs.log import read_log

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def now_ms() -> int:
    return int(time.time() * 1000)


def describe_ending(exit_code: int | None, signal: str | None, *, stopped: bool, timed_out: bool) -> dict[str, Any]:
    """The fields that a command's end adds to its job's snapshot."""
    detail = f"signal {signal}" if signal else f"exit code {exit_code}"
    return {
        "status": "killed" if stopped or timed_out or signal else "completed",
        "detail": f"timed out, {detail}" if timed_out else detail,
        "exitCode": exit_code,
        "signal": signal,
    }


class Job:
    id: str
    log_path: str
    log_limit: int
    detached = False

    def snapshot(self) -> dict[str, Any]:
        """`outputBytes` is final in one that has `finishedAt`."""
        raise NotImplementedError

    def total(self) -> int:
        raise NotImplementedError

    def watch(self) -> int | None:
        """A descriptor to poll for the job's end and then close, or `None` if it has ended."""
        raise NotImplementedError

    def stop(self) -> bool:
        """Ask the job to end. False if it has."""
        raise NotImplementedError

    def readable_text(self, text: str) -> str:
        return text

    def read(self, offset: int, count: int) -> tuple[int, bytes]:
        return read_log(self.log_path, self.log_limit, self.total, offset, count)
