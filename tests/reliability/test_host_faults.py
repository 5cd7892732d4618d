"""A full disk, and resident processes that are killed."""

import asyncio
import re
import subprocess
from contextlib import suppress

import psutil
import pytest

import ptc_ssh
from tests.support.commands import error_of, sleepers, value_of
from tests.support.network import full, helper_of, is_gone
from tests.support.programs import open_programs
from tests.support.waiting import eventually


@pytest.fixture
def fill(host, workspace):
    """Puts the home and the workspace on one small disk, and gives the function that fills it."""
    disk = host.folder / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m,nr_inodes=300", "none", disk], check=True)
    mounted = [disk]
    for folder in (host.home, workspace):
        (disk / folder.name).mkdir()
        host.chown(disk / folder.name)
        subprocess.run(["mount", "--bind", disk / folder.name, folder], check=True)
        mounted.append(folder)

    def fill(what):
        """Returns the function that frees it."""
        (disk / "filler").mkdir()
        with suppress(OSError):
            for number in range(300):
                (disk / "filler" / str(number)).write_bytes(bytes(4_000_000 if what == "blocks" else 0))
        return lambda: subprocess.run(["rm", "-r", disk / "filler"], check=True)

    yield fill
    for folder in reversed(mounted):
        subprocess.run(["umount", "--lazy", folder], check=True)
    disk.rmdir()


@pytest.mark.root
@pytest.mark.once
@pytest.mark.parametrize(
    ("what", "when"),
    [("blocks", "later"), ("inodes", "before connecting"), *full(("blocks", "before connecting"), ("inodes", "later"))],
)
async def test_a_full_disk_fails_only_what_needs_it(fill, dial, relay, what, when):
    free = fill(what) if when == "before connecting" else None
    backend = (await dial()).backend
    free = free or fill(what)
    async with ptc_ssh.Session(backend) as session:
        assert "space" in (await error_of(session, "write", file_path="new", content="text")).message
        assert "No space" in (await value_of(session, "bash", command="echo text > shell"))["stderr"]["text"]
        assert "No space" in (await session.run_code("with open('program', 'w') as f: f.write('text')")).error.message

        assert (await value_of(session, "bash", command="seq 200000"))["stdout"]["text"].endswith("\n200000\n")
        assert not (await session.call("run_code", {"code": "print('x' * 200_000)", "description": "Print"})).is_error
        terminal = (await value_of(session, "terminal_open"))["sessionId"]
        assert "42" in (await value_of(session, "terminal_send", sessionId=terminal, text="echo $((6*7))"))["viewport"]
        for kind in ("run_in_background", "detach"):
            reply = await session.call("bash", {"command": "seq 200000; exit 3", kind: True})
            if reply.is_error:
                assert "space" in reply.text and "bug" not in reply.text
            else:
                reply = await session.call("job_output", {"job_id": reply.value["jobId"], "wait": True})
                assert reply.value["job"]["exitCode"] == 3 and ("200000" in reply.text or "disk was full" in reply.text)
        relay.cut()
        assert (await session.run_code("return 1")).value == 1

        free()
        await value_of(session, "write", file_path="new", content="text")
        job = await backend.subprocess.jobs.start(["true"])
        assert (await backend.subprocess.jobs.wait(job.id)).exit_code == 0
        assert "running" not in [job.status for job in await backend.subprocess.jobs.list()]


def residents(backend):
    """From the newest, which is a warm process, to the oldest."""
    return sorted(helper_of(backend).children(recursive=True), key=lambda process: -process.pid)


async def test_a_second_node_waits_once_two_typescript_programs_have_run(connect):
    programs = await open_programs(connect, "typescript")

    def nodes():
        with suppress(psutil.NoSuchProcess):
            return sum(process.cmdline()[1:2] == ["-e"] for process in residents(programs.backend))

    await eventually(lambda: nodes() == 1)  # A run that overtook the warming would leave two at once.
    for waiting in (1, 2, 2):
        await programs.still_work()
        await eventually(lambda waiting=waiting: nodes() == waiting)


@pytest.mark.parametrize("language", ["python", *full("typescript")])
async def test_each_killed_resident_is_replaced(connect, language):
    programs = await open_programs(connect, language)
    backend = programs.backend

    async def all_works():
        await programs.still_work()
        assert (await backend.subprocess.run(["echo", "hi"])).stdout.text == "hi\n"

    await all_works()
    for index in range(len(residents(backend))):
        await backend.fs.exists(".")
        victims = residents(backend)
        victim = victims[index % len(victims)]
        with suppress(psutil.NoSuchProcess):
            victim.kill()
        await eventually(lambda: is_gone(victim))  # noqa: B023
        await asyncio.sleep(0.05)  # What depended on it goes too. A run that it takes along is the next test's case.
        await all_works()


@pytest.mark.full
@pytest.mark.parametrize("kind", ["program", "command"])
async def test_work_under_a_killed_resident_carries_on_or_says_that_it_was_killed(connect, mark, kind):
    programs = await open_programs(connect, "python")
    backend, helper = programs.backend, helper_of(programs.backend)

    async def command():
        return (await backend.subprocess.run(["sleep", mark])).signal

    async def program():
        result = await programs.run(f"import subprocess\nsubprocess.run(['sleep', '{mark}'])\nreturn 'SIGTERM'")
        return result.value or f"{result.error.kind} {result.error.message}"

    endings, above = [], None
    while above != helper:
        running = asyncio.create_task(command() if kind == "command" else program())
        [sleeper] = await eventually(lambda: sleepers(mark))
        parents = sleeper.parents()
        victim, above = parents[: parents.index(helper) + 1][len(endings) : len(endings) + 2]
        is_last_inside = above.name() == "bwrap"
        victim.kill()
        if is_last_inside:  # Until bubblewrap has gone too, the next run would be one more that the kill takes along.
            await eventually(lambda: is_gone(above))  # noqa: B023
        if not (await asyncio.wait([running], timeout=0.3 if endings else None))[0]:
            with suppress(psutil.NoSuchProcess):
                sleeper.terminate()
        endings.append(await running)
        await eventually(lambda: not sleepers(mark))
        await programs.still_work()
    assert all(re.match(r"SIGTERM|(worker-exit .*)?SIGKILL", ending) for ending in endings), endings
    assert "SIGKILL" in endings[0]
