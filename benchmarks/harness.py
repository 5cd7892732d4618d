"""What every measurement shares: the host, the clock, and the row that it reports."""

import asyncio
import inspect
import os
import statistics
import subprocess
import sys
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import ptc_ssh

MIB = 1024 * 1024
PYTHON = "/usr/bin/python3"
CLI = str(Path(sys.executable).with_name("ptc-ssh"))
CASES = []


def case(*, at=(0, 40, 150)):
    """Register an async generator of rows, to be run on a `Site` for each of these round-trip times."""

    def register(function):
        CASES.append((function, at))
        return function

    return register


@dataclass
class Row:
    work: str
    ours: float
    unit: str = "ms"
    peer: str = ""
    theirs: float | None = None
    target: str = ""
    measured: str = ""
    met: bool | None = None
    rtt_ms: int = 0
    sizes: dict[str, list[float]] | None = None
    """For a row about growth: each interface's time at the usual size, and at ten times it."""
    cpu: list[tuple[float, float]] | None = None
    """For the profile, our milliseconds and the floor's: elapsed, then the client, sshd, the helper and the work."""
    floor: float | None = None
    """The same job with only what its target assumes: see `floor*.py`."""
    beyond_floor: bool = False

    @property
    def ratio(self):
        """How many times better than the peer."""
        return self._ratio(self.ours)

    def _ratio(self, figure):
        return figure / self.theirs if self.unit == "MiB/s" else self.theirs / figure

    def beside(self, peers):
        """Compare with the fastest of `peers`, which maps names to figures."""
        self.peer = (max if self.unit == "MiB/s" else min)(peers, key=peers.get)
        self.theirs = peers[self.peer]
        self.measured = f"{self.ratio:.2f}x"
        return self

    def at_least(self, times):
        self.target, self.met = f"{times:.3g}x the peer", self.ratio >= times
        # A floor that came out slower than we did shows only noise.
        self.beyond_floor = self.floor is not None and self.ratio <= self._ratio(self.floor) < times
        return self

    def at_most(self, limit):
        self.target, self.met = f"at most {limit:.3g} {self.unit}", self.ours <= limit
        return self

    def within(self, site, trips):
        """Met if the time, less what the same work took with no delay, rounds to no more than `trips`."""
        waited = (self.ours - site.undelayed[self.work]) / site.ping_ms
        self.target, self.met = f"{trips} RT", round(waited) <= trips * 1.02
        self.measured = f"{self.ours / site.ping_ms:.2f} RT" + (f", {self.measured}" if self.measured else "")
        return self

    def judged(self, site, times, trips=1):
        """With no delay the target is a ratio to the peer; with one, a number of round trips."""
        return self.within(site, trips) if site.rtt_ms else self.at_least(times)


@dataclass
class Site:
    host: object
    ssh_config: str
    rtt_ms: int
    relay: object
    workspace: Path
    local: Path
    undelayed: dict[str, float]
    """Our figure for each row of this case at 0 ms."""
    ping_ms: float = 0

    def connect(self, **fields):
        return ptc_ssh.connect(self.host.target(self.workspace), ssh_config=self.ssh_config, **fields)

    def cli(self, command, *arguments):
        target = self.host.target(self.workspace)
        return [CLI, command, "-b", target, "-F", self.ssh_config, *arguments]

    @asynccontextmanager
    async def session(self, registry=None, **options):
        async with self.connect() as backend, ptc_ssh.Session(backend, registry, **options) as session:
            yield session

    def put(self, name, data):
        path = self.workspace / name
        path.write_bytes(data)
        self.host.chown(path)
        return path

    def on_host(self, *argv, **options):
        """Run a command as the account, with no SSH in between."""
        account = {"user": self.host.uid, "group": self.host.gid, "cwd": self.workspace}
        return subprocess.run(argv, check=True, stdin=subprocess.DEVNULL, **account, **options)

    @property
    def rounds(self):
        """With no delay, times are CPU times, which drift the most."""
        return 1 if self.rtt_ms else 4

    def repeats(self, count):
        return count if self.rtt_ms == 0 else max(3, min(count // 3, 600 // self.rtt_ms))


async def once(work):
    """The milliseconds that `work`, plain or async, takes."""
    start = time.perf_counter()
    if inspect.isawaitable(result := work()):
        await result
    return (time.perf_counter() - start) * 1000


async def race(contenders, repeats, *, rounds=1, pause=0.0, warm_up=True, before=None):
    """The median milliseconds of each. They take turns, so that a drift of the machine falls on all alike.

    A close race needs more `rounds`, each of `repeats` samples.
    """
    samples = {name: [] for name in contenders}
    for work in contenders.values() if warm_up else ():
        await once(work)
    turns = min(repeats, 5)
    for _ in range(turns * rounds):
        for name, work in contenders.items():
            for _ in range(repeats // turns):
                if before:
                    before()
                if pause:
                    await asyncio.sleep(pause)
                samples[name].append(await once(work))
    return {name: statistics.median(times) for name, times in samples.items()}


async def median(work, repeats, **options):
    return (await race({"": work}, repeats, **options))[""]


def versus(work, figures, unit="ms"):
    """The row for a race in which we ran as `ours`, and perhaps the floor as `floor`."""
    peers = dict(figures)
    return Row(work, peers.pop("ours"), unit, floor=peers.pop("floor", None)).beside(peers)


async def value_of(session, code):
    result = await session.run_code(code, timeout_ms=600_000)
    if result.error:
        raise RuntimeError(result.error.message)
    return result.value


async def call(session, name, **arguments):
    reply = await session.call(name, arguments)
    if reply.is_error:
        raise RuntimeError(reply.text)
    return reply.value


def memory_mib(pid=None, field="VmRSS"):
    status = Path(f"/proc/{pid or os.getpid()}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) / 1024
