"""The process that runs a detached job. It is confined like the job, and reaches its files only through descriptors."""

from __future__ import annotations

import os
import signal
import time

from remote_bootstrap import descriptors
from remote_bootstrap.jobs.job import now_ms
from remote_bootstrap.jobs.log import LogWriter
from remote_bootstrap.jobs.status import STOPPING, TIMED_OUT, Status
from remote_bootstrap.processes import inside
from remote_bootstrap.processes.tree import end_own_tree

LOG, STATUS, CONTROL = 3, 4, 5
_NOT_EXECUTABLE = 126 << 8  # as a wait status


def main(program: str, argv: list[str], env: dict[str, str], limit: int, grace: float, timeout: float | None) -> None:
    for fd in (LOG, STATUS, CONTROL):
        os.set_inheritable(fd, False)
    _Supervisor(limit, grace).run(program, argv, env, timeout)


class _Supervisor:
    def __init__(self, limit: int, grace: float) -> None:
        self._grace = grace
        self._status = Status()
        self._log = LogWriter(LOG, limit, self._publish)
        self._signalled = inside.watch_children()
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
            signal.signal(number, lambda *_: None)

    def run(self, program: str, argv: list[str], env: dict[str, str], timeout: float | None) -> None:
        output, theirs = os.pipe()
        os.set_blocking(output, False)
        descriptors.widen(output)
        actions = [(os.POSIX_SPAWN_DUP2, theirs, number) for number in (1, 2)]
        try:
            pid = os.posix_spawn(program, argv, env, file_actions=actions, setpgroup=0, setsigdef=inside.IGNORED)
        except OSError as error:
            self._log.write(os.fsencode(f"{program}: {error.strerror}\n"))
            return self._finish(_NOT_EXECUTABLE)
        os.close(theirs)
        wait_status = self._follow(pid, output, None if timeout is None else time.monotonic() + timeout)
        for data in descriptors.read_buffered(output):
            self._log.write(data)
        self._finish(wait_status)
        # What the job left running may go on writing: a closed pipe would kill it.
        os.set_blocking(output, True)
        while os.read(output, descriptors.CHUNK):
            pass

    def _follow(self, pid: int, output: int, deadline: float | None) -> int:
        watched = [output, self._signalled, CONTROL]
        while True:
            left = None if deadline is None else deadline - time.monotonic()
            ready = descriptors.readable(watched, left)
            if output in ready:
                data = descriptors.read_ready(output)
                if data:
                    self._log.write(data)
                elif data is not None:
                    watched.remove(output)
            signals = set(os.read(self._signalled, 4096)) if self._signalled in ready else set()
            if CONTROL in ready or signals - {signal.SIGCHLD}:
                return self._end(pid, STOPPING)
            if signals:
                reaped, status = os.waitpid(pid, os.WNOHANG)
                if reaped:
                    return status
            if left is not None and left <= 0:
                return self._end(pid, TIMED_OUT)

    def _end(self, pid: int, phase: int) -> int:
        self._status.phase = phase
        self._publish()
        end_own_tree(self._grace)
        return os.waitpid(pid, 0)[1]

    def _publish(self) -> None:
        self._status.total, self._status.lost = self._log.total, self._log.lost
        try:
            self._status.save(STATUS)
        except OSError:  # A file system that copies on write can be too full even for this. The next try may pass.
            pass

    def _finish(self, wait_status: int) -> None:
        self._status.wait_status, self._status.finished_at = wait_status, now_ms()
        self._publish()
        descriptors.close_all((LOG, STATUS, CONTROL))
