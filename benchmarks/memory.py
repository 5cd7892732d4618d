"""Memory. Each figure comes from a client process of its own, whose peak nothing else has raised."""

import asyncio
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import AsyncExitStack

import psutil

import ptc_ssh
from benchmarks.harness import MIB, Row, case, memory_mib, value_of
from benchmarks.programs import echo_registry
from benchmarks.transfers import drain_stdout

HUGE = 2048 * MIB
MANY_CALLS = """
def memory():
    return int(open("/proc/self/statm").read().split()[1]) * 4 / 1024
marks = []
for batch in range(1000):
    await asyncio.gather(*(tools.echo(value=i) for i in range(100)))
    if batch in (99, 999):
        marks.append([memory(), *await tools.memory()])
return marks
"""


def _run(work, config, arguments):
    return asyncio.run(work(config, *arguments))


async def _apart(work, site, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return await asyncio.wrap_future(pool.submit(_run, work, site.connect().config, arguments))


async def _peaks(config, destination):
    async with ptc_ssh.connect(config) as backend:
        await (backend.fs.download("huge", destination) if destination else drain_stdout(backend, "cat", "huge"))
        return memory_mib(field="VmHWM"), memory_mib(backend.link.host.pid, "VmHWM")


async def _growth(config):
    registry = echo_registry()
    async with ptc_ssh.connect(config) as backend, ptc_ssh.Session(backend, registry) as session:

        @registry.tool
        async def memory() -> list[float]:
            """The client's and the helper's."""
            return [memory_mib(), memory_mib(backend.link.host.pid)]

        early, late = await value_of(session, MANY_CALLS)
    return max(after - before for before, after in zip(early, late, strict=True))


async def _fleet(config, count):
    async with AsyncExitStack() as stack:

        async def add():
            backend = await stack.enter_async_context(ptc_ssh.connect(config))
            await backend.subprocess.run(["true"])

        await add()
        memory, start = memory_mib(), time.perf_counter()
        await asyncio.gather(*(add() for _ in range(count - 1)))
        return (memory_mib() - memory) / (count - 1), (time.perf_counter() - start) * 1000 / (count - 1)


@case(at=(0,))
async def idle_memory(site):
    async with site.session() as session:
        await value_of(session, "await tools.bash(command='true'); await tools.write(file_path='a', content='a')")
        await value_of(session, "pass")  # From the second program on, two processes wait.
        await asyncio.sleep(0.5)
        helper = psutil.Process(session.backend.link.host.pid)
        yield Row("Idle helper", memory_mib(helper.pid), "MiB").at_most(20)
        family = helper.children(recursive=True)
        waiting = [each for each in family if not each.children()]
        yield Row("A warm Python", max(memory_mib(each.pid) for each in waiting), "MiB").at_most(20)
        yield Row("The template that it is forked from", max(memory_mib(each.pid) for each in family), "MiB")
        total = sum(each.memory_full_info().pss for each in (helper, *family)) / MIB
        yield Row("All our idle processes on the host, shared pages counted once", total, "MiB")


@case(at=(0,))
async def flat_memory(site):
    with open(site.put("huge", b""), "wb") as file:
        file.truncate(HUGE)
    for name, destination in (("download", site.local / "huge"), ("stdout", None)):
        client, helper = await _apart(_peaks, site, destination)
        yield Row(f"2 GiB {name}: the client's peak", client, "MiB").at_most(150)
        yield Row(f"2 GiB {name}: the helper's peak", helper, "MiB").at_most(150)
    growth = await _apart(_growth, site)
    yield Row("Growth from 10,000 to 100,000 calls, worst of client, helper and program", growth, "MiB").at_most(2)


@case(at=(0,))
async def fifty_backends(site):
    memory, elapsed = await _apart(_fleet, site, 50)
    yield Row("50 backends at once: client memory for each", memory, "MiB")
    yield Row("50 backends at once: connection time for each", elapsed)
