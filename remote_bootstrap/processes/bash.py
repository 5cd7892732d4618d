"""The `bash` tool."""

from __future__ import annotations

from remote_bootstrap.failures import Failure
from remote_bootstrap.processes import lookup
from remote_bootstrap.processes.collect import Collector
from remote_bootstrap.processes.command import Command, deadline_in, sandbox_report

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from remote_bootstrap.helper.call import Call


def bash(
    call: Call,
    *,
    command: str,
    description: str = "",
    timeoutMs: float | None = None,
    workdir: str | None = None,
    run_in_background: bool = False,
    detach: bool = False,
    one_shot: bool = False,
    patience_ms: float | None = None,
) -> dict[str, Any]:
    """A foreground command that outlasts `patience_ms` goes on as a job."""
    if "\0" in command:
        raise Failure("INVALID_ARGS", r"a command cannot hold a NUL character; have printf '\0' write one")
    if run_in_background and one_shot and not detach:
        raise Failure("ONE_SHOT", "this session ends with the call, and its jobs with it; add detach: true")
    start = lookup.bash_argv(command), lookup.directory(call, workdir), lookup.environment(call, lookup.PLAIN_OUTPUT)
    if detach:
        from remote_bootstrap.jobs import detached

        return {"kind": "background", **detached.start(call, command, *start, timeoutMs)}
    if run_in_background:
        from remote_bootstrap.jobs import session

        return {"kind": "background", "jobId": session.start(call, command, *start, timeoutMs)}
    return _in_foreground(call, command, start, timeoutMs, None if one_shot else patience_ms, spill=not one_shot)


def _in_foreground(
    call: Call,
    label: str,
    start: tuple[list[str], str, dict[str, str]],
    asked_ms: float | None,
    patience_ms: float | None,
    spill: bool,
) -> dict[str, Any]:
    settings = call.helper.settings
    timeout_ms = min(asked_ms or settings["timeout_ms"], settings["max_timeout_ms"])
    impatient = patience_ms is not None and patience_ms < timeout_ms
    stdout, stderr = (Collector(call, settings["max_collected_bytes"], spill) for _ in range(2))
    command, job = Command(call), None
    try:
        command.collect(stdout.write, 1)
        command.collect(stderr.write, 2)
        command.start(*start)
        deadline = deadline_in(timeout_ms)
        if not command.follow(call.wait_readable, deadline_in(patience_ms) if impatient else deadline):
            if impatient:
                from remote_bootstrap.jobs import session

                # Only a limit that the model asked for binds a job.
                job = session.adopt(call, label, command, deadline if asked_ms else None)
                return {"kind": "background", "jobId": job, "stdout": stdout.as_text(), "stderr": stderr.as_text()}
            command.expire()
        command.drain()
    except BaseException:
        command.terminate()
        raise
    finally:
        if job is None:
            command.close()
        stdout.close()
        stderr.close()
    failed = command.child.exit_code
    return {
        "kind": "foreground",
        "exitCode": command.child.exit_code,
        "signal": command.child.signal,
        "timedOut": command.timed_out,
        "aborted": False,
        "timeoutMs": int(timeout_ms),
        "stdout": stdout.as_text(),
        "stderr": stderr.as_text(),
        "sandbox": sandbox_report(call, command.child.exit_code, stderr.data or (stdout.data if failed else b"")),
    }
