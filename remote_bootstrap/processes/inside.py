"""How a confined resident takes up its role, and what every role needs."""

from __future__ import annotations

import os
import signal
import socket

from remote_bootstrap import boot, descriptors, linux
from remote_bootstrap.processes import messages

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Sequence

SIGNALS = tuple(map(int, signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}))
IGNORED = (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGIO, signal.SIGHUP)
"""A resident ignores these, and gives its children the defaults back."""


def serve(entry: str, arguments: dict[str, Any], handles: Sequence[int] = ()) -> None:
    linux.forbid_inspection()
    linux.adopt_orphans()
    # Children would inherit what a launcher ignores or blocks. Process 1 is spared a signal only if it has no handler.
    for number in SIGNALS:
        signal.signal(number, signal.SIG_IGN if number in IGNORED else signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    control = socket.socket(fileno=descriptors.lift(os.dup(0)))
    messages.report(control, "ready", 0, handles)
    descriptors.close_all(handles)
    descriptors.silence(0, 1, 2)
    descriptors.occupy_low_numbers()
    try:
        boot.resolve(entry)(control, **arguments)
    finally:
        os._exit(0)


def watch_children() -> int:
    """A descriptor that turns readable when a child ends."""
    ended, wakeup = map(descriptors.lift, os.pipe())
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    return ended


def become_child(fds: dict[int, int], ruleset: int | None) -> None:
    """After a fork: a session of its own, these descriptors alone, and one more layer of confinement."""
    os.setsid()
    signal.set_wakeup_fd(-1)
    for number in (signal.SIGCHLD, signal.SIGIO, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
    if ruleset is not None:
        linux.enter_ruleset(ruleset)
    descriptors.keep_only(fds)


def execute(program: str, argv: list[str], env: dict[str, str]) -> None:
    for number in IGNORED:
        signal.signal(number, signal.SIG_DFL)
    os.execve(program, argv, env)
