import asyncio
import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

import ptc_ssh
from remote_bootstrap.jobs import survival
from tests.support.commands import error_of, sh, sleepers, value_of
from tests.support.waiting import eventually

UNTIL_GO = "until [ -e go ]; do sleep 0.02; done"


async def output_of(backend, job_id, **options):
    async with backend.subprocess.jobs.output(job_id, **options) as pieces:
        return b"".join([piece.data async for piece in pieces])


def folder_of(host, job_id):
    (folder,) = host.home.glob(f".local/state/ptc-ssh/*/jobs/{job_id}")
    return folder


@pytest.mark.smoke
@pytest.mark.parametrize("ending", ["closed", "killed"])
async def test_a_job_outlives_client_and_helper_and_keeps_its_sandbox(connect, workspace, ending):
    first = await connect()
    job = await first.subprocess.jobs.start(sh(f"echo before; {UNTIL_GO}; touch ~/outside 2>&- || echo after; exit 7"))
    assert (job.status, job.warning) == ("running", None)
    helper = first.link.host.pid
    if ending == "killed":
        os.kill(helper, signal.SIGKILL)
    await first.aclose()
    await eventually(lambda: not psutil.pid_exists(helper))

    later = await connect()
    assert {one.id: one.status for one in await later.subprocess.jobs.list()}[job.id] == "running"
    following = asyncio.create_task(output_of(later, job.id, follow=True))
    (workspace / "go").touch()
    assert await following == b"before\nafter\n"
    assert await output_of(later, job.id, offset=7) == b"after\n"
    assert (await later.subprocess.jobs.wait(job.id)).exit_code == 7


@pytest.mark.once
async def test_the_laptop_sleeps(backend_fields, connect, workspace):
    program = f"""
import asyncio, os, ptc_ssh
async def main():
    async with ptc_ssh.Session(ptc_ssh.connect(**{backend_fields!r}, lease_s=1, busy_lease_s=1)) as session:
        reply = await session.call("bash", {{"command": "echo one; {UNTIL_GO}; echo two; exit 4", "detach": True}})
        print(reply.value["jobId"], session.backend.link.host.pid, flush=True)
        os.kill(os.getpid(), 9)
asyncio.run(main())
"""
    job_id, helper = subprocess.run([sys.executable, "-c", program], stdout=subprocess.PIPE, text=True).stdout.split()
    await eventually(lambda: not psutil.pid_exists(int(helper)))
    async with ptc_ssh.Session(await connect()) as session:
        assert [(job["id"], job["status"]) for job in await value_of(session, "job_list")] == [(job_id, "running")]
        (workspace / "go").touch()
        output = await value_of(session, "job_output", job_id=job_id, offset=4, wait=True)
    assert (output["text"], output["job"]["exitCode"]) == ("two\n", 4)


async def test_a_model_sees_only_its_workspaces_jobs(backend, connect, host):
    job = await backend.subprocess.jobs.start(["true"])
    async with ptc_ssh.Session(await connect(workspace=str(host.new_workspace()))) as elsewhere:
        assert await value_of(elsewhere, "job_list") == []
        assert (await error_of(elsewhere, "job_output", job_id=job.id)).code == "NO_JOB"
        assert (await elsewhere.backend.subprocess.jobs.wait(job.id)).exit_code == 0


async def test_a_killed_supervisor_and_a_foreign_format_are_reported(backend, host, mark):
    jobs = backend.subprocess.jobs
    job = await jobs.start(["sleep", mark])
    await eventually(lambda: sleepers(mark))
    (sleeper,) = sleepers(mark)
    sleeper.parent().kill()
    sleeper.kill()
    lost = await jobs.wait(job.id)
    assert lost.status == "failed" and "unknown" in lost.detail

    record = folder_of(host, job.id) / "job.json"
    record.write_text(json.dumps({**json.loads(record.read_text()), "version": 2}))
    with pytest.raises(ptc_ssh.OperationError, match="format 2"):
        await jobs.wait(job.id)
    assert job.id not in [one.id for one in await jobs.list()]
    with pytest.raises(FileNotFoundError):
        await jobs.start(["no-such-program"])


async def test_finished_jobs_are_cleared_after_their_time(connect, host, mark):
    jobs = (await connect(job_retention_s=0.2)).subprocess.jobs
    running, finished = await jobs.start(["sleep", mark]), await jobs.start(["true"])
    folder = folder_of(host, finished.id)
    await jobs.wait(finished.id)
    await asyncio.sleep(0.25)
    assert [job.id for job in await jobs.list()] == [running.id]
    assert not folder.exists()
    assert (await jobs.kill(running.id)).status == "killed"


async def test_a_script_in_the_workspace_can_be_a_job(backend):
    await backend.subprocess.run(sh("mkdir sub; printf '#!/bin/sh\npwd' > sub/script; chmod +x sub/script"))
    job = await backend.subprocess.jobs.start(["./script"], cwd="sub")
    assert (await output_of(backend, job.id, follow=True)).endswith(b"/sub\n")


class TestSurvival:
    """logind is played by a script, so these show our decisions and not that systemd accepts the request."""

    @pytest.fixture
    def login(self, tmp_path, monkeypatch):
        (tmp_path / "cgroup").write_text("0::/user.slice/user-1000.slice/session-4.scope\n")
        (tmp_path / "linger").mkdir()
        (tmp_path / "busctl").write_text(
            f'#!/bin/sh\ncd {tmp_path}\nif [ "$1" = get-property ]; then cat kills; else echo "$@" > cgroup; fi\n'
        )
        (tmp_path / "busctl").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}:/usr/bin:/bin")
        monkeypatch.delenv("SLURM_JOB_ID", raising=False)
        monkeypatch.setattr(survival, "_CGROUP", str(tmp_path / "cgroup"))
        monkeypatch.setattr(survival, "_LINGER", str(tmp_path / "linger"))
        return tmp_path

    def test_a_host_that_keeps_processes_needs_nothing(self, login):
        (login / "kills").write_text("b false\n")
        assert survival.secure() is None
        assert "session-4" in (login / "cgroup").read_text()

    def test_logind_is_named_unless_the_account_lingers(self, login):
        (login / "kills").write_text("b true\n")
        assert "loginctl enable-linger" in survival.secure()
        (login / "linger" / psutil.Process().username()).touch()
        assert survival.secure() is None
        request = (login / "cgroup").read_text().split()
        assert "StartTransientUnit" in request and str(os.getpid()) in request

    def test_slurm_is_named(self, login):
        (login / "cgroup").write_text("0::/system.slice/slurmstepd.scope/job_12/step_extern/user/task_0\n")
        assert "sbatch" in survival.secure()
