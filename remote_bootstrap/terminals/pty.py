"""The kernel's side of a terminal: its size, its foreground group, and whether that group is waiting for input."""

from __future__ import annotations

import fcntl
import os
import struct
import termios

from remote_bootstrap import descriptors
from remote_bootstrap.failures import Failure
from remote_bootstrap.processes.tree import state_and_parent

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Iterator

    from remote_bootstrap.helper.call import Call

_IUTF8 = 0o40000
# The numbers of read and readv, and of the select, poll and epoll families.
_SYSTEM_CALLS = {
    "x86_64": ({0, 19}, {7, 23, 232, 270, 271, 281, 441}),
    "aarch64": ({63, 65}, {22, 72, 73, 441}),
}
_DEV_TTY = os.makedev(5, 0)


def open_pair(call: Call, rows: int, columns: int) -> tuple[int, int]:
    master, slave = call.sandbox.openpty()
    os.set_blocking(master, False)
    resize(master, rows, columns)
    modes = termios.tcgetattr(slave)
    modes[0] |= _IUTF8
    termios.tcsetattr(slave, termios.TCSANOW, modes)
    return master, slave


def resize(master: int, rows: int, columns: int) -> None:
    fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))


def reads_whole_lines(master: int) -> bool:
    return bool(termios.tcgetattr(master)[3] & termios.ICANON)


def signal_foreground(master: int, number: int) -> int:
    """Returns the group's id, as commands in the sandbox see it."""
    try:
        group = os.tcgetpgrp(master)
        if group > 0:
            inner = _inner_id(group)
            os.killpg(group, number)
            return inner
    except ProcessLookupError:
        pass
    raise Failure("NO_FOREGROUND", "the terminal has no foreground process")


def awaits_input(master: int, slave: int) -> bool:
    """Whether the foreground group is blocked on the terminal. False where /proc does not tell."""
    reads, polls = _SYSTEM_CALLS.get(os.uname().machine, ((), ()))
    group, devices = os.tcgetpgrp(master), (os.fstat(slave).st_rdev, _DEV_TTY)
    # A program that polls may be waiting for anything, unless it has put the terminal in the mode of a line editor.
    editing = not reads_whole_lines(master)
    for pid in _members(group):
        try:
            with open(f"/proc/{pid}/syscall") as file:
                number, first = file.read().split()[:2]
            if editing and int(number) in polls:
                return True
            if int(number) in reads and os.stat(f"/proc/{pid}/fd/{int(first, 16)}").st_rdev in devices:
                return True
        except (OSError, ValueError):  # Running, gone, or not ours to look at.
            continue
    return False


def has_unread_input(slave: int) -> bool:
    return bool(descriptors.readable([slave], 0))


def _members(group: int) -> Iterator[int]:
    """The group's leader and those below it, and the leader's siblings, which is what a pipeline is made of."""
    queue = _children(state_and_parent(group)[1])
    for pid in queue:
        try:
            if os.getpgid(pid) == group:
                yield pid
                queue += _children(pid)
        except OSError:
            continue


def _children(pid: int) -> list[int]:
    try:
        with open(f"/proc/{pid}/task/{pid}/children") as file:
            return [int(word) for word in file.read().split()]
    except OSError:
        return []


def _inner_id(group: int) -> int:
    try:
        with open(f"/proc/{group}/status", "rb") as file:
            return next((int(line.split()[-1]) for line in file if line.startswith(b"NSpgid:")), group)
    except OSError:
        return group
