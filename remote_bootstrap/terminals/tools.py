"""The `terminal_*` tools."""

from __future__ import annotations

import itertools
import signal as signals
import threading
from functools import partial

from remote_bootstrap import descriptors
from remote_bootstrap.failures import Cancelled, Failure
from remote_bootstrap.jobs.session import SessionJob, jobs_of
from remote_bootstrap.processes import lookup
from remote_bootstrap.processes.command import deadline_in, denial_field
from remote_bootstrap.terminals.screen import plain
from remote_bootstrap.terminals.shell import Shell

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from remote_bootstrap.helper.call import Call

_IDLE_S = 3
_SEND_TIMEOUT_MS = 30_000
_RESULT_BYTES = 256 * 1024


class _Terminals:
    def __init__(self) -> None:
        self.shells: dict[str, Shell] = {}
        self.names: dict[str, str] = {}
        self.closed: set[str] = set()
        self.numbers = itertools.count(1)
        self.opening = threading.Lock()

    def describe(self, key: str, shell: Shell) -> dict[str, Any]:
        name = {"name": self.names[key]} if key in self.names else {}
        return {"sessionId": key, **name, "type": "shell", "pid": shell.pid, "status": shell.status()}

    def hang_up(self, key: str) -> None:
        if key in self.shells:
            self.shells[key].hang_up()

    def close(self, key: str) -> bool:
        shell = self.shells.pop(key, None)
        if shell is not None:
            self.closed.add(key)
            self.names.pop(key, None)
            shell.close()
        return shell is not None


class _SendJob(SessionJob):
    def readable_text(self, text: str) -> str:
        return plain(text)


def _terminals(call: Call) -> _Terminals:
    return call.owner.state("terminals", _Terminals)


def _shell(call: Call, key: str) -> Shell:
    shell = _terminals(call).shells.get(key)
    if shell is None:
        raise Failure("NO_SESSION", f"there is no terminal {key!r}; terminal_list shows the open ones")
    return shell


def terminal_open(
    call: Call, *, type: str = "shell", name: str | None = None, cwd: str | None = None, one_shot: bool = False
) -> dict[str, Any]:
    if one_shot:
        raise Failure("ONE_SHOT", "this session ends with the call, and a terminal would end with it; use bash")
    terminals, limit = _terminals(call), call.helper.settings["max_jobs"]
    with terminals.opening:
        if name in terminals.names.values():
            raise Failure("DUPLICATE_NAME", f"a terminal is already named {name!r}; use it, or pick another name")
        if len(terminals.shells) >= limit:
            raise Failure("TERMINAL_LIMIT", f"{limit} terminals are open (max_jobs); close one with terminal_close")
        shell, key = Shell(call, lookup.directory(call, cwd)), f"pty-{next(terminals.numbers)}"
        terminals.shells[key] = shell
        if name is not None:
            terminals.names[key] = name
    call.owner.before_close(partial(terminals.hang_up, key))
    call.owner.on_close(partial(terminals.close, key))
    try:
        shell.send(b"", partial(call.wait_readable, ()), deadline_in(_SEND_TIMEOUT_MS), _IDLE_S)
    except Cancelled:
        terminals.close(key)
        raise
    return {**terminals.describe(key, shell), "motd": shell.unseen(_RESULT_BYTES)[0]}


def terminal_send(
    call: Call,
    *,
    sessionId: str,
    text: str,
    submit: bool = True,
    run_in_background: bool = False,
    timeoutMs: float = _SEND_TIMEOUT_MS,
    patience_ms: float | None = None,
) -> dict[str, Any]:
    shell = _shell(call, sessionId)
    # The terminal turns a carriage return into a newline, so CRLF would be two lines.
    data = text.replace("\r\n", "\n").encode()
    shell.check(data)
    data += b"\r" * submit
    if not shell.sending.acquire(blocking=False):
        raise Failure("SEND_ACTIVE", f"{sessionId} is busy with an earlier send; wait for its job, or kill that")
    if run_in_background:
        return {"kind": "background", "jobId": _start_job(call, shell, text, data)}
    try:
        deadline = deadline_in(min(timeoutMs, call.helper.settings["max_timeout_ms"], patience_ms or timeoutMs))
        reason = shell.send(data, partial(call.wait_readable, ()), deadline, _IDLE_S)
        viewport, truncated = shell.unseen(_RESULT_BYTES)
    except Cancelled:
        _interrupt(shell)
        raise
    finally:
        shell.sending.release()
    value = {"viewport": viewport, "waitReason": reason, "sessionStatus": shell.status(), "truncated": truncated}
    if reason == "stdin_read" and shell.last_exit_code is not None:
        value.update(denial_field(call, shell.last_exit_code, viewport), exitCode=shell.last_exit_code)
    return {"kind": "foreground", **value}


def _start_job(call: Call, shell: Shell, label: str, data: bytes) -> str:
    try:
        job = jobs_of(call).add(call, "send", label, job_type=_SendJob)
    except BaseException:
        shell.sending.release()
        raise

    def pause(seconds: float) -> None:
        if descriptors.readable([job.stop_requested], seconds):
            raise Cancelled

    def work() -> dict[str, Any]:
        shell.redirect(job.log.write)
        try:
            reason = shell.send(data, pause, None, None)
        except Cancelled:
            _interrupt(shell)
            return {"status": "killed", "detail": "interrupted"}
        finally:
            shell.redirect(None)
            shell.sending.release()
        if reason == "stdin_read" and shell.last_exit_code is not None:
            return {
                "status": "completed",
                "detail": f"exit code {shell.last_exit_code}",
                "exitCode": shell.last_exit_code,
            }
        return {"status": "completed", "detail": "waiting for input" if reason == "stdin_read" else "the shell exited"}

    job.run(work)
    return job.id


def _interrupt(shell: Shell) -> None:
    try:
        shell.signal(signals.SIGINT)
    except Failure:  # There is nothing left to interrupt.
        pass


def terminal_read(call: Call, *, sessionId: str, offset: int = 0, count: int = 500) -> dict[str, Any]:
    """`offset`, `lineBegin` and `lineEnd` count back from the newest line."""
    lines, dropped = _shell(call, sessionId).scrollback()
    begin = min(offset, len(lines))
    chosen: list[str] = []
    room = _RESULT_BYTES
    for line in reversed(lines[max(0, len(lines) - begin - count) : len(lines) - begin]):
        if room > 0:
            chosen.append(line[-room:])
        room -= len(line) + 1
    end = begin + len(chosen)
    return {
        "text": "\n".join(reversed(chosen)),
        "totalLines": len(lines),
        "lineBegin": begin,
        "lineEnd": end,
        "truncated": room < 0 or (dropped and end == len(lines)),
    }


def terminal_signal(call: Call, *, sessionId: str, signal: str) -> dict[str, Any]:
    return {"delivered": True, "targetPgid": _shell(call, sessionId).signal(signals.Signals[signal])}


def terminal_close(call: Call, *, sessionId: str) -> dict[str, Any]:
    terminals = _terminals(call)
    if sessionId not in terminals.closed:
        _shell(call, sessionId)
    return {"sessionId": sessionId, "outcome": "closed" if terminals.close(sessionId) else "already-closing"}


def terminal_list(call: Call) -> list[dict[str, Any]]:
    terminals = _terminals(call)
    return [terminals.describe(key, shell) for key, shell in list(terminals.shells.items())]
