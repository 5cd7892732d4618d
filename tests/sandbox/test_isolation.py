"""Confined work runs as the helper's own user, yet can touch neither the helper nor its residents nor another run."""

import asyncio
from contextlib import suppress

import psutil
import pytest

from ptc_ssh import PtcError
from tests.support.confined import output, outside, program, sh, succeeds, value_of
from tests.support.waiting import eventually

pytestmark = pytest.mark.both_sandboxes

# Says what it could do to the processes in `targets`, which the test has started. It changes nothing in them.
PROBE = """
import os, resource
def tried(action):
    try:
        action()
        return True
    except OSError:
        return False
ways = {
    "signal": lambda pid: os.kill(pid, 0),
    "memory": lambda pid: open(f"/proc/{pid}/mem", "rb"),
    "environment": lambda pid: open(f"/proc/{pid}/environ", "rb").read(),
    "descriptors": lambda pid: os.readlink(f"/proc/{pid}/fd/0"),
    "limits": lambda pid: resource.prlimit(pid, resource.RLIMIT_CORE, resource.prlimit(pid, resource.RLIMIT_CORE)),
}
reached = sorted(f"{way} {name}" for name, pid in targets.items() for way in ways if tried(lambda: ways[way](pid)))
"""


async def test_a_program_reaches_no_other_process_of_ours(backend, workspace):
    waiting = "import os, time\nopen('tmp', 'w').write(str(os.getpid()))\nos.rename('tmp', 'pid')\ntime.sleep(600)"
    other = asyncio.create_task(program(backend, waiting))
    await eventually((workspace / "pid").exists)
    targets = f"""
import os
template = int(open(f"/proc/{{os.getppid()}}/stat").read().rpartition(")")[2].split()[1])
targets = {{"helper": {backend.link.host.pid}, "keeper": os.getppid(), "template": template}}
targets["other run"] = {(workspace / "pid").read_text()}
"""
    assert await value_of(backend, targets + PROBE + "return reached") == []
    assert not other.done()
    other.cancel()
    await asyncio.wait([other])


async def test_a_command_reaches_neither_the_helper_nor_the_spawner(backend, combination):
    spawner = await output(backend, "echo $PPID")
    targets = f"targets = {{'helper': {backend.link.host.pid}, 'spawner': {spawner}}}"
    done = await backend.subprocess.run(["python3", "-c", targets + PROBE + "print(*reached, sep=',')"])
    # The kernel takes a signal for a namespace's first process, and then drops it.
    assert done.stdout.text.strip() == ("signal spawner" if combination.sandbox == "bubblewrap" else "")
    await succeeds(backend, "for s in INT TERM STOP KILL HUP USR1; do kill -$s $PPID; done")
    assert await output(backend, "echo $PPID") == spawner


async def test_commands_may_signal_each_other(backend):
    pid = await output(backend, "sleep 600 >/dev/null 2>&1 & echo $!")
    assert await succeeds(backend, f"kill {pid}")


async def test_a_command_gets_no_descriptor_or_privilege_of_ours(backend):
    for _ in range(2):  # The second gets pipes that were made while the first ran.
        assert (await output(backend, "ls /proc/$$/fd; true")).split() == ["0", "1", "2"]
    status = await output(backend, "grep -E 'CapEff|NoNewPrivs|SigIgn|SigBlk' /proc/self/status")
    assert [int(line.split()[1], 16) & 0x7FFFFFFF for line in status.splitlines()] == [0, 0, 0, 1]


async def test_a_spawner_that_is_short_of_descriptors_starts_nothing_unconfined(backend, host, workspace):
    await output(backend, "sleep 600 >/dev/null 2>&1 &")
    below = psutil.Process(backend.link.host.pid).children(recursive=True)
    spawner = next(process for process in below if process.name() == "sleep").parent()
    elsewhere, ran = host.new_workspace(), []
    for limit in (*range(16, 30), 1024):
        outside(host, workspace, f"prlimit --pid={spawner.pid} --nofile={limit}:")
        with suppress(OSError, PtcError):
            ran += (await sh(backend, f"touch {elsewhere}/written; echo {limit}")).stdout.text.split()
    assert "16" not in ran and "1024" in ran
    assert not (elsewhere / "written").exists()
