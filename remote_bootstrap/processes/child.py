"""Starting a confined process from an operation, and the handle on it."""

from __future__ import annotations

import _thread
import errno
import os
import signal

from remote_bootstrap import descriptors
from remote_bootstrap.processes import messages, tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from remote_bootstrap.helper.call import Call
    from remote_bootstrap.helper.owner import Owner
    from remote_bootstrap.sandbox.sandbox import Sandbox

_OUTLIVING = 2**62  # moves a tag out of its owner's range


def spawn(
    call: Call,
    argv: list[str],
    *,
    cwd: str,
    env: dict[str, str],
    fds: dict[int, int],
    tty: bool = False,
    outlive: bool = False,
) -> Child:
    """`fds` maps the child's numbers to our descriptors, which stay open. `tty` makes 0 its controlling terminal."""
    return Child(call.sandbox, call.owner, (list(argv), env, tty), cwd, fds, outlive)


def spawn_function(
    call: Call, entry: str, arguments: dict[str, Any], *, cwd: str, fds: dict[int, int], outlive: bool = False
) -> Child:
    """Run a function of ours in a confined fork of the spawner."""
    return Child(call.sandbox, call.owner, (entry, arguments), cwd, fds, outlive)


def decode_status(status: int) -> tuple[int | None, str | None]:
    """The exit code and the signal's name, one of which is `None`."""
    if not os.WIFSIGNALED(status):
        return os.WEXITSTATUS(status), None
    try:
        return None, signal.Signals(os.WTERMSIG(status)).name
    except ValueError:
        return None, f"SIG{os.WTERMSIG(status)}"


class Child:
    """A process and all that it starts. Leaving its `with` block by an exception ends them."""

    def __init__(
        self, sandbox: Sandbox, owner: Owner, what: tuple[Any, ...], cwd: str, fds: dict[int, int], outlive: bool
    ) -> None:
        self.exit_code: int | None = None
        self.signal: str | None = None
        self._sandbox = sandbox
        self._grace = owner.grace
        self._exited = False
        self._reading = _thread.allocate_lock()
        tag = owner.new_tag() + _OUTLIVING * outlive
        self._tags = range(tag, tag + 1)
        order = {"what": what, "cwd": cwd, "numbers": list(fds), "tag": tag, "outlive": outlive}
        self._spawner, self._reports = sandbox.ask_spawner(("start", order), list(fds.values()))
        word, self.pid, _ = messages.next_report(self._reports)
        if word != "started":
            self._reports.close()
            number = self.pid if word else errno.EAGAIN
            raise OSError(number, os.strerror(number), cwd if word == "no cwd" else what[0][0])

    def __enter__(self) -> Child:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is not None:
            self.terminate(self._grace)
        self.close()

    def fileno(self) -> int:
        """Readable once the process itself has exited."""
        return self._reports.fileno()

    def wait(self, timeout: float | None = None) -> bool:
        if not self._exited and self.fileno() >= 0 and descriptors.readable([self.fileno()], timeout):
            self.collect()
        return self._exited

    def collect(self) -> None:
        """Take the exit status, once `fileno` is readable."""
        with self._reading:
            if self._exited:
                return
            word, status, _ = messages.next_report(self._reports)
            if word != "exited":  # The spawner died, and its commands go with it.
                tree.kill(self._members)
                status = signal.SIGKILL
            self.exit_code, self.signal = decode_status(status)
            self._sandbox.process_ended()
            self._exited = True

    def send_signal(self, number: int, group: bool = False) -> None:
        if not self._exited:
            with self._spawner.ask(("signal", self.pid, int(number), group)) as answer:
                messages.next_report(answer)

    def tree_alive(self) -> bool:
        return bool(self._members()) or not (self.wait(0) or self.fileno() < 0)

    def terminate(self, grace_s: float) -> None:
        if not tree.end(self._members, grace_s) and not self.wait(0):
            # It carries no tag: this is not Linux, or it changed its own.
            self.send_signal(signal.SIGTERM, group=True)
            self.wait(grace_s)
        if not self.wait(0):
            self.send_signal(signal.SIGKILL, group=True)
            self.wait(tree.KILL_PATIENCE_S)
        self._sandbox.process_ended()

    def close(self) -> None:
        """Let go. What still runs belongs to the owner."""
        self._reports.close()

    def _members(self) -> list[int]:
        return tree.tagged(self._tags)
