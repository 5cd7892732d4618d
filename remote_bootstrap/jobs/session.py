"""Jobs that belong to one session and end with it."""

from __future__ import annotations

import itertools
import os
import threading
from functools import partial

from remote_bootstrap import descriptors
from remote_bootstrap.failures import Failure
from remote_bootstrap.jobs.job import Job, describe_ending, now_ms
from remote_bootstrap.jobs.log import LogWriter
from remote_bootstrap.processes.command import Command, deadline_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    from remote_bootstrap.helper.call import Call


class SessionJob(Job):
    """Its work writes to `log`, and ends soon after `stop_requested` turns readable."""

    def __init__(self, call: Call, job_id: str, kind: str, label: str) -> None:
        self.id = job_id
        self.log_limit = call.helper.settings["max_spill_bytes"]
        fd, self.log_path = call.owner.new_spill()
        self.log = LogWriter(fd, self.log_limit)
        self.stop_requested, self._request_stop = os.pipe()
        self.stopping = self.finished = False
        self._ended, self._running = os.pipe()
        self._workers = call.helper.workers
        self._lock = threading.Lock()
        self._facts = {"id": job_id, "kind": kind, "label": label, "status": "running", "startedAt": now_ms()}

    def snapshot(self) -> dict[str, Any]:
        with self._lock:
            lost = {"lostBytes": self.log.lost} if self.log.lost else {}
            return {**self._facts, "detached": False, "outputBytes": self.log.total, **lost}

    def total(self) -> int:
        return self.log.total

    def watch(self) -> int | None:
        with self._lock:
            return None if self.finished else os.dup(self._ended)

    def stop(self) -> bool:
        with self._lock:
            if not (self.finished or self.stopping):
                self.stopping = True
                self._facts["status"] = "stopping"
                os.write(self._request_stop, b"!")
            return not self.finished

    def run(self, work: Callable[[], dict[str, Any]]) -> None:
        """Do `work` in a thread. It returns what its end adds to the snapshot."""

        def supervise() -> None:
            try:
                ending = work()
            except Exception as error:
                ending = {"status": "failed", "detail": str(error)}
            self.finish(ending)

        self._workers.submit(supervise)

    def finish(self, ending: dict[str, Any]) -> None:
        with self._lock:
            self.finished = True
            self._facts.update(ending, finishedAt=now_ms())
            self.log.close()
            descriptors.close_all((self.stop_requested, self._request_stop, self._ended, self._running))


class Jobs:
    def __init__(self) -> None:
        self.by_id: dict[str, SessionJob] = {}
        self.read_up_to: dict[str, int] = {}
        """How far the session has read each job, detached ones included."""
        self._numbers = itertools.count(1)
        self._lock = threading.Lock()

    def add(
        self, call: Call, kind: str, label: str, *, counted: bool = True, job_type: type[SessionJob] = SessionJob
    ) -> SessionJob:
        limit = call.helper.settings["max_jobs"]
        with self._lock:
            if counted and sum(not job.finished for job in self.by_id.values()) >= limit:
                raise Failure(
                    "JOB_LIMIT", f"{limit} jobs are running (max_jobs); wait for one, or end one with job_kill"
                )
            job = job_type(call, f"{kind}-{next(self._numbers)}", kind, label)
            self.by_id[job.id] = job
            return job


def jobs_of(call: Call) -> Jobs:
    return call.owner.state("jobs", Jobs)


def start(call: Call, label: str, argv: list[str], cwd: str, env: dict[str, str], timeout_ms: float | None) -> str:
    job, command = jobs_of(call).add(call, "bash", label), Command(call)
    try:
        command.collect(job.log.write, 1, 2)
        command.start(argv, cwd, env)
    except BaseException:
        command.close()
        del jobs_of(call).by_id[job.id]
        job.finish({})
        raise
    job.run(partial(_follow, job, command, deadline_in(timeout_ms)))
    return job.id


def adopt(call: Call, label: str, command: Command, deadline: float | None) -> str:
    """Go on with a foreground command as a job. It is running already, so no limit refuses it."""
    job = jobs_of(call).add(call, "bash", label, counted=False)
    command.redirect(job.log.write)
    job.run(partial(_follow, job, command, deadline))
    return job.id


def _follow(job: SessionJob, command: Command, deadline: float | None) -> dict[str, Any]:
    try:
        exited = command.follow(descriptors.readable, deadline, job.stop_requested)
        if job.stopping:
            command.terminate()
        elif not exited:
            command.expire()
        command.drain()
    finally:
        command.close()
    child = command.child
    return describe_ending(child.exit_code, child.signal, stopped=job.stopping, timed_out=command.timed_out)
