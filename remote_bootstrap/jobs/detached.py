"""Jobs that outlive client and helper. Each has a folder under `jobs` in the state folder:

- `job.json`: the format's version, and what was started;
- `log` and `status`: see those modules;
- `control`: a FIFO that the supervisor reads until the job ends. A byte written to it stops the job.
"""

from __future__ import annotations

import errno
import json
import os
import re

from remote_bootstrap import descriptors
from remote_bootstrap.failures import Failure
from remote_bootstrap.helper.state import make_private, remove_if_empty
from remote_bootstrap.jobs import survival
from remote_bootstrap.jobs.job import Job, describe_ending, now_ms
from remote_bootstrap.jobs.status import RUNNING, STOPPING, TIMED_OUT, Status
from remote_bootstrap.jobs.supervisor import CONTROL, LOG, STATUS
from remote_bootstrap.names import escape
from remote_bootstrap.processes import lookup
from remote_bootstrap.processes.child import decode_status, spawn_function

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from remote_bootstrap.helper.call import Call

VERSION = 1
_ID = r"job-[0-9a-f]{8}"


class DetachedJob(Job):
    detached = True

    def __init__(self, folder: str) -> None:
        self.id = os.path.basename(folder)
        self.log_path = os.path.join(folder, "log")
        self._folder = folder
        with open(os.path.join(folder, "job.json"), "rb") as file:
            self._record = json.load(file)
        if self._record["version"] != VERSION:
            raise ValueError(f"it has format {self._record['version']}, and this ptc-ssh reads {VERSION}")
        self.log_limit = self._record["log_limit"]
        self.workspace: str = self._record["workspace"]

    def snapshot(self) -> dict[str, Any]:
        # In this order: a supervisor that has gone has written all that it will.
        alive, status = self._tell(b""), self._status()
        facts = {key: self._record[key] for key in ("label", "cwd", "startedAt")}
        facts.update(id=self.id, kind="bash", detached=True, outputBytes=status.total)
        if status.lost:
            facts["lostBytes"] = status.lost
        if status.finished_at:
            stopped, timed_out = status.phase == STOPPING, status.phase == TIMED_OUT
            ending = describe_ending(*decode_status(status.wait_status), stopped=stopped, timed_out=timed_out)
            return {**facts, **ending, "finishedAt": status.finished_at}
        if alive:
            return {**facts, "status": "running" if status.phase == RUNNING else "stopping"}
        detail = "its exit status is unknown: the host restarted, or the job's supervisor was killed"
        return {**facts, "status": "failed", "detail": detail, "finishedAt": _changed_at(self._folder + "/status")}

    def total(self) -> int:
        return self._status().total

    def watch(self) -> int | None:
        try:
            return os.open(os.path.join(self._folder, "control"), os.O_WRONLY | os.O_NONBLOCK)
        except OSError as error:
            if error.errno != errno.ENXIO:
                raise
            return None

    def stop(self) -> bool:
        return self._tell(b"!")

    def _tell(self, message: bytes) -> bool:
        fd = self.watch()
        if fd is None:
            return False
        try:
            os.write(fd, message)
        except BrokenPipeError:
            return False
        finally:
            os.close(fd)
        return True

    def _status(self) -> Status:
        return Status.load(os.path.join(self._folder, "status"))


def start(
    call: Call, label: str, argv: list[str], cwd: str, env: dict[str, str], timeout_ms: float | None
) -> dict[str, str]:
    helper = call.helper
    program = lookup.executable(call, os.path.join(cwd, argv[0]) if "/" in argv[0] else argv[0], env)
    warning, limit = survival.secure(), helper.settings["max_spill_bytes"]
    record = {"version": VERSION, "label": label, "cwd": escape(cwd), "workspace": escape(helper.workspace)}
    folder = os.path.join(_root(call), "job-" + os.urandom(4).hex())
    fds: dict[int, int] = {}
    try:
        make_private(folder)
        _create_files(folder, fds)
        # The record comes last and whole, so that whoever finds it finds a job that counts as running.
        with open(folder + "/job.new", "w") as file:
            json.dump({**record, "startedAt": now_ms(), "log_limit": limit}, file)
        os.rename(folder + "/job.new", folder + "/job.json")
        timeout = timeout_ms and timeout_ms / 1000
        arguments = {"program": program, "argv": argv, "env": env, "limit": limit, "grace": helper.grace}
        entry = "jobs.supervisor.main"
        spawn_function(call, entry, {**arguments, "timeout": timeout}, cwd=cwd, fds=fds, outlive=True).close()
    except BaseException:
        _remove(folder)
        raise
    finally:
        descriptors.close_all(fds.values())
    call.afterwards = lambda: sweep(call)
    return {"jobId": os.path.basename(folder), **({"warning": warning} if warning else {})}


def _create_files(folder: str, fds: dict[int, int]) -> None:
    os.mkfifo(folder + "/control", 0o600)
    fds[CONTROL] = os.open(folder + "/control", os.O_RDWR)
    for number, name in (LOG, "/log"), (STATUS, "/status"):
        fds[number] = os.open(folder + name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    Status().save(fds[STATUS])


def find(call: Call, job_id: str) -> DetachedJob | None:
    if not re.fullmatch(_ID, job_id):
        return None
    try:
        job = DetachedJob(os.path.join(_root(call), job_id))
        job.total()
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError) as error:
        raise Failure("JOB_UNREADABLE", f"job {job_id} cannot be read: {error}") from None
    return job


def sweep(call: Call) -> None:
    try:
        current(call)
    except OSError:  # Nobody is waiting for this.
        pass


def current(call: Call) -> list[tuple[DetachedJob, dict[str, Any]]]:
    """Each job that this version can read, with its snapshot. Those past their time are cleared instead."""
    root, found = _root(call), []
    oldest = now_ms() - call.helper.settings["job_retention_s"] * 1000
    for name in os.listdir(root) if os.path.isdir(root) else ():
        try:
            job = find(call, name)
            if job is not None:
                snapshot = job.snapshot()
                if snapshot.get("finishedAt", oldest) < oldest:
                    _remove(os.path.join(root, name))
                else:
                    found.append((job, snapshot))
        except (Failure, FileNotFoundError):  # Another version's, or being cleared by another helper.
            continue
    return found


def _root(call: Call) -> str:
    return os.path.join(call.helper.state.root, "jobs")


def _remove(folder: str) -> None:
    for name in ("job.json", "job.new", "log", "status", "control"):
        try:
            os.unlink(os.path.join(folder, name))
        except FileNotFoundError:
            continue
    remove_if_empty(folder, os.path.dirname(folder))


def _changed_at(path: str) -> int:
    return int(os.stat(path).st_mtime * 1000)
