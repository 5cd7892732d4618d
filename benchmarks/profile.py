"""Where the time of a small job goes: the CPU that each process spends on it."""

import asyncio
import os
import time

import psutil

from benchmarks.harness import MIB, Row, case, value_of
from benchmarks.programs import GATHERED, IN_TURN, echo_registry, put_sources
from benchmarks.transfers import SIZE, drain_stdout

_SECONDS = 6


def _cpu_ms(helper):
    """The work is whatever runs below the helper. A process that has ended counts towards the one that reaped it."""
    sshd = next(parent for parent in helper.parents() if parent.name().startswith("sshd"))
    seconds = [sum(each.cpu_times()[:2]) for each in (psutil.Process(), sshd, helper)]
    seconds.append(sum(sum(each.cpu_times()[:4]) for each in helper.children(recursive=True)))
    return [each * 1000 for each in seconds]


@case(at=(0,))
async def profile(site):
    data = os.urandom(4096)
    site.put("small", data)
    site.put("big", os.urandom(SIZE))
    put_sources(site)
    async with site.session(echo_registry()) as session:
        backend = session.backend
        jobs = {
            "An operation that does nothing": lambda: backend.link.call("helper.host.ping", {}),
            "Read 4 KiB": lambda: backend.fs.read_bytes("small"),
            "Write 4 KiB": lambda: backend.fs.write_bytes("small", data),
            "Sandboxed `echo hi`": lambda: backend.subprocess.run(["echo", "hi"]),
            "`return 1` back to back": lambda: value_of(session, "return 1"),
            "1,000 local calls in turn": lambda: value_of(session, "for n in range(1000): await tools.echo(value=n)"),
            "200 `tools.read` in turn": lambda: value_of(session, IN_TURN),
            "200 `tools.read` gathered": lambda: value_of(session, GATHERED),
            f"{SIZE // MIB} MiB of stdout": lambda: drain_stdout(backend, "cat", "big"),
        }
        helper = psutil.Process(backend.link.host.pid)
        for work, job in jobs.items():
            await job()
            await asyncio.sleep(0.2)
            before, start, count = _cpu_ms(helper), time.perf_counter(), 0
            while (elapsed := time.perf_counter() - start) < _SECONDS:
                await job()
                count += 1
            await asyncio.sleep(0.2)
            spent = [(late - early) / count for early, late in zip(before, _cpu_ms(helper), strict=True)]
            yield Row(work, elapsed * 1000 / count, cpu=spent)
