"""One command and its pipes, from its start until nothing more is wanted of it."""

from __future__ import annotations

import os
import select
import signal
import time
from functools import partial

from remote_bootstrap import descriptors
from remote_bootstrap.processes import lookup, spares
from remote_bootstrap.processes.child import spawn
from remote_bootstrap.processes.collect import DENIAL_BYTES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Iterable, Sequence

    from remote_bootstrap.helper.call import Call
    from remote_bootstrap.helper.loop import Loop
    from remote_bootstrap.processes.child import Child

    Sink = Callable[[bytes], None]
    Wait = Callable[[Iterable[int], float | None], list[int]]

# After the command has exited, how long to wait for a descendant such as `tee` to finish with its pipes.
_LINGER_S = 0.2
_FULL_PIPE = 64 * 1024
# These count even when the command succeeds, as `git push -u` does after failing to record the upstream.
_SURE_SIGNS = b"Read-only file system", b"could not write config file", b"could not lock config file"


def deadline_in(milliseconds: float | None) -> float | None:
    return None if milliseconds is None else time.monotonic() + milliseconds / 1000


def time_left(deadline: float | None) -> float | None:
    return None if deadline is None else max(0, deadline - time.monotonic())


def sandbox_report(call: Call, exit_code: int | None, errors: bytes | bytearray) -> dict[str, Any]:
    """The sandbox's facts, and whether a command that wrote `errors` seems to have been refused by it."""
    tail = errors[-DENIAL_BYTES:]
    suspect = tail and (exit_code or any(sign in tail for sign in _SURE_SIGNS))
    advice = call.sandbox.denial(tail.decode(errors="replace")) if suspect else None
    return {**call.sandbox.facts(), "denied": advice is not None, **({"advice": advice} if advice else {})}


def denial_field(call: Call, exit_code: int | None, text: str) -> dict[str, Any]:
    """For a value that mentions the sandbox only after a denial."""
    report = sandbox_report(call, exit_code, text[-DENIAL_BYTES:].encode()) if exit_code else {}
    return {"sandbox": report} if report.get("denied") else {}


class Command:
    """Set the streams up, `start`, `follow`, and `close`. One thread uses it at a time."""

    def __init__(self, call: Call) -> None:
        self.child: Child
        self.timed_out = False
        self._helper = call.helper
        self._call = call
        self._started = False
        self._theirs: dict[int, int] = {}
        self._sinks: dict[int, Sink] = {}
        self._relayed: list[int] = []
        self._narrow: set[int] = set()

    def give(self, fd: int, *numbers: int) -> None:
        """Hand `fd` over, to be the child's `numbers`."""
        self._theirs.update(dict.fromkeys(numbers, fd))

    def collect(self, sink: Sink, *numbers: int) -> None:
        ours, theirs = spares.pipe()
        self.give(theirs, *numbers)
        self.watch(ours, sink)
        self._narrow.add(ours)

    def watch(self, fd: int, sink: Sink) -> None:
        """Take over `fd`, which does not block, and pass what it gives to `sink`."""
        self._sinks[fd] = sink

    def relay(self, number: int) -> None:
        """Send what the child writes to `number` to the client, on the port of that number."""
        ours, theirs = os.pipe()
        descriptors.widen(ours)
        self.give(theirs, number)
        self._relayed.append(ours)
        self._call.pump_out(number, os.dup(ours))

    def redirect(self, sink: Sink) -> None:
        self._sinks = dict.fromkeys(self._sinks, sink)

    def start(self, argv: Sequence[str], cwd: str, env: dict[str, str], **options: bool) -> None:
        try:
            self.child = spawn(self._call, list(argv), cwd=cwd, env=env, fds=self._theirs, **options)
        except OSError as error:
            raise lookup.cannot_start(argv[0], error) from None
        finally:
            self._close_theirs()
        self._started = True
        self._helper.running.add(self)
        spares.restock()

    def follow(self, wait: Wait, deadline: float | None, interrupt: int | None = None) -> bool:
        """Collect until the command exits (true), the deadline passes or `interrupt` can be read."""
        exited = self.child.fileno()
        others = [exited] if interrupt is None else [exited, interrupt]
        while True:
            ready = wait([*self._sinks, *others], time_left(deadline))
            for fd in ready:
                if fd in self._sinks:
                    self._read(fd)
            if exited in ready:
                self.child.collect()
                return True
            if interrupt in ready or time_left(deadline) == 0:
                return False

    def terminate(self, grace: float | None = None) -> None:
        if self._started:
            self.child.terminate(self._helper.grace if grace is None else grace)

    def hang_up(self) -> None:
        """An interactive shell ignores SIGTERM, so it would last the whole grace without this."""
        if self._started:
            self.child.send_signal(signal.SIGHUP, group=True)

    def expire(self, grace: float | None = None) -> None:
        self.timed_out = True
        self.terminate(grace)

    def drain(self, linger: float = _LINGER_S) -> None:
        """Take what the command wrote, without waiting long for whoever else holds its pipes."""
        deadline = time.monotonic() + linger
        while self._sinks and time.monotonic() < deadline:
            for fd in descriptors.readable(self._sinks, time_left(deadline)):
                self._read(fd)
        for fd, sink in self._sinks.items():
            for data in descriptors.read_buffered(fd):
                sink(data)
        for fd in self._relayed:
            hangup = select.poll()
            hangup.register(fd, select.POLLHUP)
            hangup.poll(max(0, deadline - time.monotonic()) * 1000)

    def close(self, *, keep_child: bool = False) -> None:
        """What the command left running may go on writing: a closed pipe would kill it."""
        self._helper.running.discard(self)
        self._close_theirs()
        if self._started and not keep_child:
            self.child.close()
        loop = self._helper.connection.loop
        _discard(loop, list(self._sinks))
        self._sinks = {}
        if self._relayed:
            self._call.afterwards = partial(_discard, loop, self._relayed)

    def _read(self, fd: int) -> None:
        data = descriptors.read_ready(fd)
        if data:
            # Wide pipes count against the account's quota, so only a busy one gets to be wide.
            if len(data) >= _FULL_PIPE and fd in self._narrow:
                self._narrow.remove(fd)
                descriptors.widen(fd)
            self._sinks[fd](data)
        elif data is not None:
            del self._sinks[fd]
            os.close(fd)

    def _close_theirs(self) -> None:
        descriptors.close_all(set(self._theirs.values()))
        self._theirs = {}


def _discard(loop: Loop, fds: list[int]) -> None:
    def read(fd: int) -> None:
        if descriptors.read_ready(fd) == b"":
            loop.forget(fd)
            os.close(fd)

    for fd in fds:
        with loop.lock:
            loop.when_readable(fd, partial(read, fd))
