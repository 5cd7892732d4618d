"""Mixed operations through random cuts, on a real sshd. `scripts/soak` runs it at length."""

import argparse
import asyncio
import hashlib
import json
import random
import shutil
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

import ptc_ssh
from tests.support import leaks
from tests.support.commands import sh
from tests.support.host import Host
from tests.support.network import Watched, helper_folders, helper_of, work_of
from tests.support.relay import Relay
from tests.support.waiting import eventually

MIB = 1024 * 1024
WORKERS = 6
WARM_AFTER = 2500  # operations, by when the allocators have grown to hold the largest files
MIX = {"append": 30, "program": 25, "file": 25, "type": 17, "tree": 3}

TYPIST = 'stty -echo; echo ready; while read -r line; do echo "$line" >> type.log; echo "got $line"; done'
PROGRAM = """
import hashlib
text = await tools.note(number={number})
await tools.bash(command="echo {number} >> program.log", description="Log the number")
print({number})
return hashlib.sha256(text.encode()).hexdigest()
"""


def text_for(number):
    return random.Random(number).randbytes(number % 5000).hex()


class Work:
    """One method for each kind of operation. Each checks its own result, and leaves a trace that is counted later."""

    def __init__(self, backend, session, terminal, folder):
        self._backend, self._session, self._terminal, self._folder = backend, session, terminal, folder
        self._typing = asyncio.Lock()
        self._screen = b""

    async def append(self, number, rng):
        done = await self._backend.subprocess.run(sh(f"echo {number} | tee -a append.log"))
        assert (done.exit_code, done.stdout.text) == (0, f"{number}\n"), done

    async def program(self, number, rng):
        result = await self._session.run_code(PROGRAM.format(number=number))
        assert result.error is None, result.error
        assert (result.value, result.logs) == (hashlib.sha256(text_for(number).encode()).hexdigest(), [str(number)])

    async def file(self, number, rng):
        fs, data = self._backend.fs, rng.randbytes(rng.randrange(8 * MIB if rng.random() < 0.02 else 100_000))
        await fs.write_bytes(f"{number}.bin", data, if_absent=True)  # A second run of this would be refused.
        assert await fs.read_bytes(f"{number}.bin") == data
        await fs.remove(f"{number}.bin")

    async def tree(self, number, rng):
        sent, fetched = self._folder / f"sent{number}", self._folder / f"fetched{number}"
        files = {f"{name}.bin": rng.randbytes(rng.randrange(300_000)) for name in range(8)}
        sent.mkdir()
        for name, data in files.items():
            (sent / name).write_bytes(data)
        await self._backend.fs.upload(sent, f"tree{number}")
        await self._backend.fs.download(f"tree{number}", fetched)
        assert {path.name: path.read_bytes() for path in fetched.iterdir()} == files
        await self._backend.fs.remove(f"tree{number}")
        shutil.rmtree(sent)
        shutil.rmtree(fetched)

    async def type(self, number, rng):
        async with self._typing:
            await self._terminal.write(f"{number}\r")
            assert await self.next_line() == f"got {number}"

    async def next_line(self):
        while b"\r\n" not in self._screen:
            self._screen += await self._terminal.output.receive()
        line, _, self._screen = self._screen.partition(b"\r\n")
        return line.decode()


class Soak:
    def __init__(self, operations, cuts, seed):
        self._operations, self._cuts, self._seed = operations, cuts, seed
        self._started = {kind: [] for kind in MIX}
        self._count = 0
        self._faults = Counter()
        self._cutting = True
        self._memory = {"client": [], "helper": []}

    async def run(self, host, workspace, **fields):
        """The figures. Raises `AssertionError` if anything was lost, repeated, damaged or left behind."""
        began, noted, registry = time.monotonic(), [], ptc_ssh.ToolRegistry()

        @registry.tool(parallel=True)
        async def note(number: int) -> str:
            """Record a number."""
            noted.append(number)
            return text_for(number)

        before = leaks.descriptors()
        with Relay(host.port, rtt_ms=2) as relay, tempfile.TemporaryDirectory() as folder:
            reach = {"ssh_config": relay.ssh_config(host), "heartbeat_s": 0.3, "connect_timeout_s": 60}
            async with (
                ptc_ssh.connect(host.target(workspace), **reach, **fields) as backend,
                ptc_ssh.Session(backend, registry) as session,
                backend.subprocess.spawn_terminal(sh(TYPIST)) as terminal,
            ):
                watched, work = Watched(backend), Work(backend, session, terminal, Path(folder))
                assert await work.next_line() == "ready"
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(self._cut(relay, watched))
                    for _ in range(WORKERS):
                        tasks.create_task(self._work(work))
                helper_descriptors = self._descriptors_of(helper_of(backend))
        await eventually(lambda: not work_of(host))
        await eventually(lambda: not leaks.descriptors() - before)
        assert not helper_folders(host)

        assert "lost" not in watched.states, watched.events[-3:]
        assert sorted(noted) == self._started["program"]
        for kind in ("append", "program", "type"):
            assert sorted(map(int, (workspace / f"{kind}.log").read_text().split())) == self._started[kind], kind
        assert sorted(path.name for path in workspace.iterdir()) == ["append.log", "program.log", "type.log"]
        assert (helper_descriptors or 0) < 64, helper_descriptors
        memory = {side: self._early_and_late(samples) for side, samples in self._memory.items()}
        allowed_mib = 12 if self._operations >= 4 * WARM_AFTER else 100
        assert all(late - early < allowed_mib for early, late in memory.values()), memory
        return {
            "operations": self._count,
            "by_kind": {kind: len(numbers) for kind, numbers in self._started.items()},
            "faults": dict(self._faults),
            "resumes": watched.states.count("resumed"),
            "resident_mib_second_and_last_quarter": memory,
            "helper_descriptors_at_end": helper_descriptors,
            "seconds": round(time.monotonic() - began),
        }

    async def _work(self, work):
        while self._count < self._operations or self._cutting:
            self._count += 1
            rng = random.Random(f"{self._seed} {self._count}")
            [kind] = rng.choices(list(MIX), list(MIX.values()))
            self._started[kind].append(self._count)
            await getattr(work, kind)(self._count, rng)

    async def _cut(self, relay, watched):
        rng, link = random.Random(self._seed), watched.backend.link
        for due in sorted(rng.randrange(self._operations) for _ in range(self._cuts)):
            await eventually(lambda: self._count >= due and link.connected, 100)  # noqa: B023
            self._memory["client"].append(psutil.Process().memory_info().rss / MIB)
            self._memory["helper"].append(helper_of(watched.backend).memory_info().rss / MIB)
            await asyncio.sleep(rng.random() * 0.02)
            seen, fault = len(watched.events), rng.choices(["reset", "reset twice", "silence"], [75, 20, 5])[0]
            self._faults[fault] += 1
            if fault == "silence":
                relay.swallow()
                relay.restore()
            else:
                relay.cut()
            await eventually(lambda: len(watched.events) > seen, 100)  # noqa: B023
            if fault == "reset twice":  # The second lands in the login, the handshake or the replay.
                await asyncio.sleep(rng.random() * 0.25)
                relay.cut()
        self._cutting = False

    @staticmethod
    def _descriptors_of(helper):
        """Only root may count them, since the helper forbids inspection."""
        try:
            return helper.num_fds()
        except psutil.AccessDenied:
            return None

    @staticmethod
    def _early_and_late(samples):
        quarter = len(samples) // 4
        return [round(statistics.median(part), 1) for part in (samples[quarter : 2 * quarter], samples[-quarter:])]


def main():
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__)
    parser.add_argument("--operations", type=int, default=10_000)
    parser.add_argument("--cuts", type=int, default=500, help="at least 4")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--transport", choices=["asyncssh", "openssh"], default="asyncssh")
    parser.add_argument("--via", action="store_true", help="work behind `via`")
    options = parser.parse_args()
    if options.cuts < 4 or options.operations < 100:
        parser.error("the checks need at least 100 operations and 4 cuts")
    soak = Soak(options.operations, options.cuts, options.seed)
    with Host() as host:
        fields = {"transport": options.transport, "via": ["env"] if options.via else []}
        print(json.dumps(asyncio.run(soak.run(host, host.new_workspace(), **fields)), indent=2))


if __name__ == "__main__":
    main()
