"""The process service's terminals. Port 1 carries the output, and port 3 what is typed."""

from __future__ import annotations

import os

from remote_bootstrap.failures import Failure
from remote_bootstrap.names import unescape
from remote_bootstrap.processes import lookup, ops
from remote_bootstrap.processes.command import Command
from remote_bootstrap.terminals import pty

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, TypeVar

    from remote_bootstrap.helper.call import Call

    T = TypeVar("T")


def run(
    call: Call,
    *,
    argv: list[str],
    cwd: str | None,
    env: dict[str, str | None],
    rows: int,
    columns: int,
    grace_ms: float | None,
) -> dict[str, Any]:
    directory, variables = lookup.directory(call, cwd), lookup.environment(call, env)
    grace = None if grace_ms is None else grace_ms / 1000
    command = Command(call)
    master, slave = pty.open_pair(call, rows, columns)
    try:
        command.give(slave, 0, 1, 2)
        command.start([unescape(word) for word in argv], directory, variables, tty=True)
        ops.hold(call, ops.Handle(command, grace, master))
        call.pump_out(1, os.dup(master))
        call.pump_in(ops.STDIN, os.dup(master))
        command.follow(call.wait_readable, None)
        ops.announce_exit(call, command)
    except BaseException:
        command.hang_up()
        command.terminate(grace)
        raise
    finally:
        survivors = ops.finish(call, command)
        os.close(master)
    return {**ops.ending(command), "survivors": survivors}


def resize(call: Call, *, process: int, rows: int, columns: int) -> None:
    _on_terminal(call, process, lambda master: pty.resize(master, rows, columns))


def signal_foreground(call: Call, *, process: int, name: str) -> int:
    number = ops.signal_number(name)
    return _on_terminal(call, process, lambda master: pty.signal_foreground(master, number))


def _on_terminal(call: Call, process: int, action: Callable[[int], T]) -> T:
    handle = ops.handles(call).get(process)
    if handle is not None:
        with handle.lock:
            if handle.terminal is not None:
                return action(handle.terminal)
    raise Failure("TERMINAL_EXITED", "the terminal's process has exited")
