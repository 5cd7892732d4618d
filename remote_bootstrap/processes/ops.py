"""The process service's operations.

Ports 1 and 2 carry stdout and stderr: as they are written if piped, and at the end if collected. Port 3 is stdin and
port 7 the control descriptor.
"""

from __future__ import annotations

import os
import signal as signals
import threading

from remote_bootstrap import descriptors
from remote_bootstrap.failures import Failure
from remote_bootstrap.names import escape, unescape
from remote_bootstrap.processes import lookup
from remote_bootstrap.processes.collect import Collector
from remote_bootstrap.processes.command import Command, deadline_in, sandbox_report, time_left

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from remote_bootstrap.helper.call import Call

STDIN, CONTROL = 3, 7
_TREE_POLL_S = 0.02


class Handle:
    """What later operations need of a spawned process. It lasts until the client releases it."""

    def __init__(self, command: Command, grace: float | None, terminal: int | None = None) -> None:
        self.command = command
        self.grace = grace
        self.terminal = terminal
        self.finished = False
        self.lock = threading.Lock()


def handles(call: Call) -> dict[int, Handle]:
    return call.owner.state("process handles", dict)


def run(
    call: Call,
    *,
    argv: list[str],
    cwd: str | None,
    env: dict[str, str | None],
    stdin: bool,
    outputs: list[Any],
    grace_ms: float | None,
    timeout_ms: float | None,
    outlive: bool,
    control: bool = False,
    held: bool = False,
) -> dict[str, Any]:
    """Each of `outputs` is `None`, "pipe" or the arguments of a collector.

    With `held`, the client gets events for the start and the exit, and a handle under this call's id. Without
    it, a program that cannot start is a result, as in a shell.
    """
    directory, variables = lookup.directory(call, cwd), lookup.environment(call, env)
    grace = None if grace_ms is None else grace_ms / 1000
    command = Command(call)
    collectors = {n: Collector(call, **mode) for n, mode in enumerate(outputs, 1) if isinstance(mode, dict)}
    try:
        _connect_streams(call, command, stdin, control)
        for number, mode in enumerate(outputs, 1):
            if number in collectors:
                command.collect(collectors[number].write, number)
            elif mode:
                command.relay(number)
        command.start([unescape(word) for word in argv], directory, variables, outlive=outlive)
        if held:
            hold(call, Handle(command, grace))
        if not command.follow(call.wait_readable, deadline_in(timeout_ms)):
            command.expire(grace)
        if held:
            announce_exit(call, command)
        command.drain()
        outcome = ending(command)
    except BaseException as error:
        if not (outlive and held):
            command.terminate(grace)
        if held or not isinstance(error, Failure) or error.code not in lookup.SHELL_STATUS:
            raise
        collectors[2].write(f"{error.message}\n".encode())
        outcome = {"exit_code": lookup.SHELL_STATUS[error.code], "signal": None, "timed_out": False}
    finally:
        survivors = finish(call, command)
        for collector in collectors.values():
            collector.close()
    for number, collector in collectors.items():
        for start in range(0, len(collector.data), descriptors.CHUNK):
            call.write(number, collector.data[start : start + descriptors.CHUNK], last=True)
        if collector.truncated:
            outcome.setdefault("truncated", [None, None])[number - 1] = collector.facts()
    return {
        **outcome,
        "workspace_gone": not os.path.isdir(call.helper.workspace),
        "survivors": survivors,
        "sandbox": sandbox_report(call, outcome["exit_code"], collectors[2].data if 2 in collectors else b""),
    }


def hold(call: Call, handle: Handle) -> None:
    handles(call)[call.id] = handle
    call.send({"pid": handle.command.child.pid})


def ending(command: Command) -> dict[str, Any]:
    return {"exit_code": command.child.exit_code, "signal": command.child.signal, "timed_out": command.timed_out}


def announce_exit(call: Call, command: Command) -> None:
    """An event, since the result waits behind output that the client may not be reading."""
    call.send(ending(command))


def finish(call: Call, command: Command) -> bool:
    """Close the command. Its handle stays, which this returns, while the client wants it and some of its tree lives."""
    handle = handles(call).get(call.id)
    if handle is None:
        command.close()
        return False
    with handle.lock:
        handle.finished, handle.terminal = True, None
        keep = call.id in handles(call) and command.child.tree_alive()
        if not keep:
            handles(call).pop(call.id, None)
        command.close(keep_child=keep)
    return keep


def _connect_streams(call: Call, command: Command, stdin: bool, control: bool) -> None:
    if stdin:
        theirs, ours = os.pipe()
        command.give(theirs, 0)
        descriptors.widen(ours)
        call.pump_in(STDIN, ours)
    if control:
        import socket

        ours, theirs = (end.detach() for end in socket.socketpair())
        command.give(theirs, CONTROL)
        call.pump_in(CONTROL, os.dup(ours))
        call.pump_out(CONTROL, ours)


def signal_number(name: str) -> int:
    if name not in signals.Signals.__members__:
        raise Failure("BAD_SIGNAL", f"the host has no signal {name!r}; use a name such as SIGTERM")
    return signals.Signals[name]


def send_signal(call: Call, *, process: int, name: str, group: bool) -> None:
    number, handle = signal_number(name), handles(call).get(process)
    if handle is not None:
        handle.command.child.send_signal(number, group=group)


def terminate(call: Call, *, process: int) -> None:
    handle = handles(call).get(process)
    if handle is not None:
        if handle.terminal is not None:
            handle.command.hang_up()
        handle.command.child.terminate(call.helper.grace if handle.grace is None else handle.grace)


def wait_for_tree(call: Call, *, process: int, timeout_ms: float | None) -> bool:
    deadline, handle = deadline_in(timeout_ms), handles(call).get(process)
    while handle is not None and process in handles(call) and handle.command.child.tree_alive():
        if time_left(deadline) == 0:
            return False
        call.wait_readable((), _TREE_POLL_S)
    return True


def release(call: Call, *, process: int, end: bool) -> None:
    if end:
        terminate(call, process=process)
    handle = handles(call).get(process)
    if handle is not None:
        with handle.lock:
            if handles(call).pop(process, None) and handle.finished:
                handle.command.child.close()


def resolve_executable(call: Call, *, name: str, env: dict[str, str | None]) -> str:
    return escape(lookup.executable(call, unescape(name), lookup.environment(call, env)))
