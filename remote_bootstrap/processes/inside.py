"""How a resident begins: it confines itself, says so, and takes up its role. Also what every role needs."""

from __future__ import annotations

import os
import signal
import socket
import sys

from remote_bootstrap import boot, descriptors, linux
from remote_bootstrap.processes import messages

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Sequence

IGNORED = (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGIO, signal.SIGHUP)
"""A resident ignores these, and gives its children the defaults back."""


def main(confinement: tuple[int, bytes | None, bool] | None, then: tuple[str, dict[str, Any]], execute: bool) -> None:
    try:
        os.setsid()
    except PermissionError:  # bubblewrap has done it.
        pass
    handles = []
    if confinement is not None:
        rulesets, program, has_mounts = confinement
        if has_mounts:
            handles = [os.open(path, os.O_RDONLY) for path in ("/proc/self/ns/mnt", "/proc/self/mountinfo")]
        linux.give_up_privileges()
        for fd in range(3, 3 + rulesets):
            linux.enter_ruleset(fd)
            os.close(fd)
        if program is not None:
            linux.install_filter(program)
    if not execute:
        return serve(*then, handles)
    control = socket.socket(fileno=0)
    messages.report(control, "ready", 0, handles)
    python, env = then
    try:
        os.execve(python, [python, "-X", "utf8", "-c", boot.FIRST_STAGE], env)
    except OSError as error:
        sys.exit(f"{python}: {error.strerror}")


def serve(entry: str, arguments: dict[str, Any], handles: Sequence[int] = ()) -> None:
    linux.forbid_inspection()
    linux.adopt_orphans()
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Process 1 is spared a signal only if it has no handler for it.
    for number in IGNORED:
        signal.signal(number, signal.SIG_IGN)
    control = socket.socket(fileno=descriptors.lift(os.dup(0)))
    messages.report(control, "ready", 0, handles)
    descriptors.close_all(handles)
    descriptors.silence(0, 1, 2)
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
