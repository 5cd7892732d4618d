"""The helper's life: take over the standard streams, serve until dismissed or the lease runs out, clean up."""

from __future__ import annotations

import os
import resource
import signal
import sys
import time

from remote_bootstrap import descriptors, linux
from remote_bootstrap.failures import Failure
from remote_bootstrap.helper.connection import REST_S
from remote_bootstrap.helper.helper import Helper
from remote_bootstrap.helper.workers import QUICK_S
from remote_bootstrap.wire import frames

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FAILED = 70
_MAX_DESCRIPTORS = 16384
_SPARE_MEMORY = 32 * 1024 * 1024
_SETTLE_S = 0.05
_WATCH_S = 0.25


def main(marker: bytes, secret: bytes, resumable: bool, leased: bool, settings: dict[str, Any]) -> None:
    status = FAILED
    try:
        _prepare_process()
        os.set_blocking(0, False)
        already_read = sys.stdin.buffer.read(1 << 20) or b""
        lane = [descriptors.lift(os.dup(fd)) for fd in (0, 1)]
        descriptors.silence(0, 1)
        signalled = _catch_signals()  # First, or one could end the process and leave its new folder behind.
        helper = Helper(marker, settings)
        try:
            _Server(helper, secret, resumable, leased).serve(lane, already_read, signalled)
        finally:
            helper.connection.dismissed = True
            helper.close()
        status = 0
    except Failure as failure:
        print(failure.message, file=sys.stderr, flush=True)
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(status)


def _prepare_process() -> None:
    linux.forbid_inspection()
    linux.keep_freed_memory(_SPARE_MEMORY)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MAX_DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, _MAX_DESCRIPTORS)
    if 0 <= soft < wanted:
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
        except (OSError, ValueError):  # macOS has a ceiling below its hard limit.
            pass
    # An operation that computes must hand the interpreter back to the loop quickly.
    sys.setswitchinterval(0.001)


def _catch_signals() -> int:
    """A descriptor that turns readable when the helper is told to end."""
    signalled, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    return signalled


class _Server:
    def __init__(self, helper: Helper, secret: bytes, resumable: bool, leased: bool) -> None:
        self._helper = helper
        self._connection = helper.connection
        self._secret = secret
        self._resumable = resumable
        self._leased = leased
        self._stopped = False
        self._beat_at = 0.0

    def serve(self, lane: list[int], already_read: bytes, signalled: int) -> None:
        helper, connection, loop = self._helper, self._connection, self._connection.loop
        helper.login.start()
        with loop.lock:
            loop.when_readable(signalled, self._stop)
            if self._resumable:
                helper.state.listener.setblocking(False)
                loop.when_readable(helper.state.listener.fileno(), self._accept)
            connection.add_lane(lane, already_read)
        helper.workers.turn = self._turn
        while not self._finished():
            self._turn(0 if helper.workers.attend() else float("inf"))

    def _turn(self, patience: float) -> None:
        self._connection.loop.run_once(min(self._pause(), patience), self._tick)
        if self._stopped or self._connection.dismissed:
            self._helper.workers.step_aside()

    def _pause(self) -> float:
        """A command that has been asked for is announced soon, in case the link drops before the next beat."""
        connection, heartbeat = self._connection, float(self._helper.settings["heartbeat_s"])
        if connection.resting:
            return REST_S
        if self._helper.workers.backlogged:
            return QUICK_S
        if time.monotonic() - connection.heard_at < _SETTLE_S:
            return _SETTLE_S
        may_start = connection.lease == frames.IDLE and connection.endpoint.streams
        return min(heartbeat, _WATCH_S) if may_start else heartbeat

    def _stop(self) -> None:
        self._stopped = True

    def _tick(self) -> None:
        connection, now, busy = self._connection, time.monotonic(), bool(self._helper.running)
        if busy:
            self._helper.busy_at = now
        is_news = busy and connection.lease == frames.IDLE
        if now - self._beat_at >= (_SETTLE_S if is_news else self._helper.settings["heartbeat_s"] * 0.9):
            self._beat_at, connection.lease = now, frames.BUSY if busy else frames.IDLE
            connection.send(connection.endpoint.signal(frames.ACK, connection.lease))
            if not is_news:
                linux.return_freed_memory()
        connection.flush()

    def _lease(self) -> float:
        """Work that ended while the client was away still earns the longer lease: its result is waiting."""
        settings = self._helper.settings
        was_busy = self._helper.busy_at >= self._connection.heard_at
        return float(max(settings["lease_s"], settings["busy_lease_s"] if was_busy else 0))

    def _finished(self) -> bool:
        connection = self._connection
        # The first reply tells the client where to find this helper again.
        can_resume = self._resumable and connection.endpoint.sent
        if self._stopped or connection.dismissed or not (connection.lanes or can_resume):
            return True
        return self._leased and time.monotonic() - connection.heard_at > self._lease()

    def _accept(self) -> None:
        try:
            caller, _ = self._helper.state.listener.accept()
        except OSError:
            return
        self._helper.workers.submit(lambda: self._admit(caller))

    def _admit(self, caller: Any) -> None:
        from remote_bootstrap.helper.admission import admit

        admit(self._connection, self._secret, caller)
