"""`via` on a real Slurm. `scripts/test-slurm` runs this file; the name keeps it out of the other runs."""

import asyncio
import os

import pytest

import ptc_ssh
from tests.support.launchers import survives_a_cut
from tests.support.logins import put, reach
from tests.support.main_job import main_job, said
from tests.support.slurm import slurm
from tests.support.tools import tool_path
from tests.support.waiting import eventually

SRUN = ["srun"]


@pytest.fixture(scope="module")
def _cluster():
    with slurm() as cluster:
        yield cluster


@pytest.fixture
async def cluster(_cluster, site):
    """Fails the test if it leaves a job in the queue."""
    put(site, ".profile", f"export SLURM_CONF={_cluster.config}\n")
    yield _cluster
    await eventually(lambda: not _cluster.jobs())


@pytest.mark.parametrize("via", [SRUN, [*SRUN, "--ntasks=3", "--overcommit"]], ids=["one task", "three tasks"])
async def test_work_runs_confined_in_a_job(site, cluster, via):
    async with reach(site, via=via, node=tool_path("node/bin/node")) as backend:
        assert await said(backend, "echo $SLURM_JOB_ID") == cluster.says("squeue", "--noheader", "--format=%i")
        assert (await backend.subprocess.run(["touch", f"{site.home}/outside"])).exit_code == 1
        assert await said(backend, "echo ${SLURM_UNBUFFEREDIO-once} >>count; sleep 0.5; cat count") == "once"
        for language in ("python", "typescript"):
            await main_job(backend, language)
        await backend.fs.write_bytes("large", data := os.urandom(12_000_000))
        assert await backend.fs.read_bytes("large") == data


async def test_the_job_outlasts_a_cut(site, cluster):
    await survives_a_cut(site, via=SRUN)


async def test_a_cancelled_job_fails_its_work_and_the_next_call_gets_another(site, cluster):
    async with reach(site, via=SRUN) as backend:
        first = await said(backend, "echo $SLURM_JOB_ID")
        running = asyncio.create_task(backend.subprocess.run(["sh", "-c", "touch started; sleep 60"]))
        await eventually((site.home / "ptc-workspace/started").exists)
        cluster.says("scancel", first)
        with pytest.raises(ptc_ssh.LinkLostError):
            await running
        assert int(await said(backend, "echo $SLURM_JOB_ID")) > int(first)


async def test_a_queued_job_starts_in_its_turn_or_is_withdrawn(site, cluster):
    async with reach(site, via=SRUN) as holder:
        with pytest.raises(ptc_ssh.BootstrapError, match=r"queued.*connect_timeout_s"):
            async with reach(site, via=SRUN, connect_timeout_s=3):
                pass
        await eventually(lambda: cluster.jobs() == ["RUNNING"])

        waiter = reach(site, via=SRUN, connect_timeout_s=60, lease_s=2)
        try:
            waiting = asyncio.create_task(said(waiter, "echo my turn"))
            await eventually(lambda: cluster.jobs() == ["PENDING", "RUNNING"])
            await asyncio.sleep(3)  # longer than its lease
            await holder.aclose()
            assert await waiting == "my turn"
        finally:
            await waiter.aclose()


async def test_a_detached_job_is_told_that_it_ends_with_the_allocation(site, cluster):
    async with reach(site, via=SRUN) as backend:
        assert "sbatch" in (await backend.subprocess.jobs.start(["true"])).warning


async def test_slurms_refusal_is_in_the_error(site, cluster):
    with pytest.raises(ptc_ssh.BootstrapError, match="nvalid partition"):
        async with reach(site, via=[*SRUN, "--partition=absent"]):
            pass
