"""The job tools, and the operations behind `ptc-ssh jobs`.

A model sees its session's jobs and its workspace's detached ones. The account's owner sees every detached job.
"""

from __future__ import annotations

import os

from remote_bootstrap.failures import Failure
from remote_bootstrap.jobs import detached, survival
from remote_bootstrap.jobs.session import jobs_of
from remote_bootstrap.names import escape, unescape
from remote_bootstrap.processes import lookup
from remote_bootstrap.processes.collect import decode
from remote_bootstrap.processes.command import denial_field

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from remote_bootstrap.helper.call import Call
    from remote_bootstrap.jobs.job import Job

_DEFAULT_WAIT_MS = 30_000
_FOLLOW_POLL_S = 0.05
_PIECE = 1024 * 1024
_LONGEST_CHARACTER = 4


def job_list(call: Call) -> list[dict[str, Any]]:
    workspace = escape(call.helper.workspace)
    snapshots = [snapshot for job, snapshot in detached.current(call) if job.workspace == workspace]
    return _oldest_first(snapshots + [job.snapshot() for job in list(jobs_of(call).by_id.values())])


def job_output(
    call: Call,
    *,
    job_id: str,
    wait: bool = False,
    timeout_ms: float = _DEFAULT_WAIT_MS,
    offset: int | None = None,
    patience_ms: float | None = None,
) -> dict[str, Any]:
    """From `offset` onward; without one, the newest of what this session has not read."""
    job, settings, read_up_to = _visible(call, job_id), call.helper.settings, jobs_of(call).read_up_to
    if wait:
        _wait(call, job, min(timeout_ms, settings["max_timeout_ms"], patience_ms or timeout_ms) / 1000)
    snapshot, limit = job.snapshot(), max(settings["max_collected_bytes"], _LONGEST_CHARACTER)
    total = snapshot["outputBytes"]
    wanted = read_up_to.get(job_id, 0) if offset is None else offset
    start, data = job.read(max(wanted, total - limit) if offset is None else wanted, limit)
    text, used = decode(data, cut=start > 0, final="finishedAt" in snapshot and start + len(data) >= total)
    if offset is None or offset <= read_up_to.get(job_id, 0):
        read_up_to[job_id] = max(start + used, read_up_to.get(job_id, 0))
    value = {"text": job.readable_text(text), "job": snapshot, "offset": start, "nextOffset": start + used}
    if start > wanted:
        value["skippedBytes"] = start - wanted
        if not job.detached:
            value["logPath"] = escape(job.log_path)
    return {**value, **denial_field(call, snapshot.get("exitCode"), text)}


def job_kill(call: Call, *, job_id: str, reason: str = "") -> dict[str, Any]:
    job = _visible(call, job_id)
    requested, snapshot = job.stop(), job.snapshot()
    if snapshot["status"] == "running":  # A supervisor has yet to record it.
        snapshot["status"] = "stopping"
    return {"outcome": "cancellation-requested" if requested else "already-finished", "job": snapshot}


def start(
    call: Call, *, argv: list[str], label: str, cwd: str | None, env: dict[str, str | None], timeout_ms: float | None
) -> dict[str, Any]:
    words = [unescape(word) for word in argv]
    started = detached.start(call, label, words, lookup.directory(call, cwd), lookup.environment(call, env), timeout_ms)
    return {**_any_detached(call, started["jobId"]).snapshot(), "warning": started.get("warning")}


def list_detached(call: Call) -> list[dict[str, Any]]:
    return _oldest_first([snapshot for _, snapshot in detached.current(call)])


def read(call: Call, *, job_id: str, offset: int, follow: bool) -> dict[str, Any]:
    """Each piece of output goes to port 1, after an event that gives its offset and size."""
    job = _any_detached(call, job_id)
    while True:
        snapshot = job.snapshot()
        while offset < snapshot["outputBytes"]:
            offset, data = job.read(offset, _PIECE)
            call.send({"offset": offset, "size": len(data)})
            call.write(1, data)
            offset += len(data)
        if not follow or "finishedAt" in snapshot:
            return snapshot
        _wait(call, job, _FOLLOW_POLL_S)


def wait(call: Call, *, job_id: str, timeout_ms: float | None, kill: bool) -> dict[str, Any]:
    job = _any_detached(call, job_id)
    if kill:
        job.stop()
    _wait(call, job, None if timeout_ms is None else timeout_ms / 1000)
    return job.snapshot()


def survival_warning(call: Call) -> str | None:
    return survival.secure()


def _wait(call: Call, job: Job, seconds: float | None) -> None:
    fd = job.watch()
    if fd is not None:
        try:
            call.wait_readable([fd], seconds)
        finally:
            os.close(fd)


def _visible(call: Call, job_id: str) -> Job:
    if job_id in jobs_of(call).by_id:
        return jobs_of(call).by_id[job_id]
    job = detached.find(call, job_id)
    if job is None or job.workspace != escape(call.helper.workspace):
        raise Failure("NO_JOB", f"there is no job {job_id!r}; job_list shows the jobs that you can reach")
    return job


def _any_detached(call: Call, job_id: str) -> Job:
    job = detached.find(call, job_id)
    if job is None:
        raise Failure("NO_JOB", f"there is no detached job {job_id!r} on this host; `ptc-ssh jobs list` shows them")
    return job


def _oldest_first(snapshots: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(snapshots, key=lambda snapshot: snapshot["startedAt"])
