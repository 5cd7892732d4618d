import pytest

import ptc_ssh
from tests.support.commands import STUBBORN_TREE, error_of, sleepers, value_of
from tests.support.waiting import eventually

both_kinds = pytest.mark.parametrize("kind", ["run_in_background", "detach"])


async def start(session, kind, command, **arguments):
    return (await value_of(session, "bash", command=command, **{kind: True}, **arguments))["jobId"]


@both_kinds
async def test_output_is_read_once_and_characters_stay_whole(session, workspace, kind):
    command = r"printf 'one \xf0\x9f'; touch began; until [ -e go ]; do sleep 0.02; done; printf '\x98\x80' >&2; exit 3"
    job_id = await start(session, kind, command)
    await eventually((workspace / "began").exists)
    first = await value_of(session, "job_output", job_id=job_id, wait=True, timeout_ms=100)
    assert (first["text"], first["job"]["status"], first["job"]["label"]) == ("one ", "running", command)

    (workspace / "go").touch()
    reply = await session.call("job_output", {"job_id": job_id, "wait": True})
    assert reply.text == f"😀\n[{job_id} completed, exit code 3]"
    assert (await value_of(session, "job_output", job_id=job_id))["text"] == ""
    assert (await value_of(session, "job_output", job_id=job_id, offset=2))["text"] == "e 😀"
    assert (await value_of(session, "job_output", job_id=job_id, offset=99))["nextOffset"] == 8
    assert [job["id"] for job in await value_of(session, "job_list")] == [job_id]
    assert (await value_of(session, "job_kill", job_id=job_id))["outcome"] == "already-finished"


@both_kinds
@pytest.mark.both_sandboxes
async def test_a_kill_or_a_timeout_ends_the_whole_tree(session, mark, kind):
    job_id = await start(session, kind, STUBBORN_TREE.format(mark=mark))
    await eventually(lambda: len(sleepers(mark)) == 3)
    asked = await value_of(session, "job_kill", job_id=job_id, reason="enough")
    assert (asked["outcome"], asked["job"]["status"]) == ("cancellation-requested", "stopping")
    ended = await value_of(session, "job_output", job_id=job_id, wait=True)
    assert (ended["text"], ended["job"]["status"], ended["job"]["signal"]) == ("ready\n", "killed", "SIGKILL")
    assert not sleepers(mark)

    job_id = await start(session, kind, f"sleep {mark}", timeoutMs=50)
    ended = await value_of(session, "job_output", job_id=job_id, wait=True)
    assert ended["job"]["detail"] == "timed out, signal SIGTERM"


@both_kinds
async def test_the_log_is_capped_and_keeps_the_end(connect, kind):
    everything = "".join(f"{n}\n" for n in range(1, 300_001))
    async with ptc_ssh.Session(await connect(max_spill_bytes=100_000)) as session:
        job_id = await start(session, kind, "seq 300000")
        newest = await value_of(session, "job_output", job_id=job_id, wait=True)
        assert (newest["text"], newest["skippedBytes"]) == (everything[-64_000:], len(everything) - 64_000)
        oldest = await value_of(session, "job_output", job_id=job_id, offset=0)
        rest = await value_of(session, "job_output", job_id=job_id, offset=oldest["nextOffset"])
        assert oldest["text"] + rest["text"] == everything[-100_000:]
        assert oldest["skippedBytes"] == len(everything) - 100_000


@both_kinds
async def test_a_job_is_confined(session, kind):
    job_id = await start(session, kind, "echo x > ~/outside")
    assert "sandbox.writable" in (await session.call("job_output", {"job_id": job_id, "wait": True})).text


async def test_jobs_are_limited_private_and_end_with_their_session(connect, mark):
    backend = await connect(max_jobs=2)
    async with ptc_ssh.Session(backend) as other:
        async with ptc_ssh.Session(backend) as session:
            ids = [await start(session, "run_in_background", f"sleep {mark}") for _ in range(2)]
            assert ids == ["bash-1", "bash-2"]
            assert (await error_of(session, "bash", command="true", run_in_background=True)).code == "JOB_LIMIT"
            assert await value_of(other, "job_list") == []
            for job_id in "bash-1", "../x", "job-00000000":
                assert (await error_of(other, "job_kill", job_id=job_id)).code == "NO_JOB"
            await eventually(lambda: len(sleepers(mark)) == 2)
        assert not sleepers(mark)
