"""Where the time of a small job goes: the CPU that each process spends on it."""

import asyncio
import os
import time

import psutil

from benchmarks.floor import ECHO, floor_of
from benchmarks.harness import MIB, Row, case, value_of
from benchmarks.programs import GATHERED, IN_TURN, echo_registry, put_sources
from benchmarks.transfers import SIZE, drain_stdout

_SECONDS = 3
_CALLS = "for n in range(1000): await tools.echo(value=n)"


def _cpu_ms(helper):
    """The work is whatever runs below the helper. A process that has ended counts towards the one that reaped it."""
    sshd = next(parent for parent in helper.parents() if parent.name().startswith("sshd"))
    seconds = [sum(each.cpu_times()[:2]) for each in (psutil.Process(), sshd, helper)]
    below = sum(sum(each.cpu_times()[:4]) for each in helper.children(recursive=True))
    return [each * 1000 for each in (*seconds, below + sum(helper.cpu_times()[2:4]))]


async def _means(jobs):
    """For each job and its helper: elapsed time, then each process's CPU. They take turns."""
    totals = [[0] * 6 for _ in jobs]
    for _ in range(_SECONDS):
        for (job, helper), total in zip(jobs, totals, strict=True):
            await job()
            await asyncio.sleep(0.1)
            before, start, count = _cpu_ms(helper), time.perf_counter(), 0
            while (elapsed := time.perf_counter() - start) < 1:
                await job()
                count += 1
            await asyncio.sleep(0.1)
            spent = [late - early for early, late in zip(before, _cpu_ms(helper), strict=True)]
            total[:] = map(sum, zip(total, (count, elapsed * 1000, *spent), strict=True))
    return [[each / count for each in sums] for count, *sums in totals]


@case(at=(0,))
async def profile(site):
    data = os.urandom(4096)
    site.put("small", data)
    site.put("big", os.urandom(SIZE))
    put_sources(site)
    async with site.session(echo_registry()) as session, floor_of(site) as floor:
        backend = session.backend

        def program(source):
            return lambda: value_of(session, source), lambda: floor.run(source)

        jobs = {
            "An operation that does nothing": (
                lambda: backend.link.call("helper.host.ping", {}),
                lambda: floor(b"nothing"),
            ),
            "Read 4 KiB": (lambda: backend.fs.read_bytes("small"), lambda: floor(b"read small")),
            "Write 4 KiB": (lambda: backend.fs.write_bytes("small", data), lambda: floor(b"write " + data)),
            "Sandboxed `echo hi`": (lambda: backend.subprocess.run(["echo", "hi"]), lambda: floor(ECHO)),
            "A one-line program, back to back": program("result = 1"),
            "1,000 local calls in turn": program(_CALLS),
            "200 `tools.read` in turn": program(IN_TURN),
            "200 `tools.read` gathered": program(GATHERED),
            f"{SIZE // MIB} MiB of stdout": (lambda: drain_stdout(backend, "cat", "big"), lambda: floor(b"stdout big")),
        }
        helpers = psutil.Process(backend.link.host.pid), psutil.Process(await floor.run("result = os.getppid()"))
        for work, pair in jobs.items():
            ours, least = await _means(list(zip(pair, helpers, strict=True)))
            yield Row(work, ours[0], cpu=list(zip(ours, least, strict=True)))
