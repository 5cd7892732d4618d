"""Connecting, and single operations."""

import asyncio
import os
import statistics
import time

from benchmarks.floor import ECHO, floor_of
from benchmarks.floor_side import write_durably
from benchmarks.harness import Row, case, median, once, race, versus
from benchmarks.peer_side import BWRAP
from benchmarks.peers import Execnet, Mitogen, OpenSsh, bare_asyncssh


@case()
async def connecting(site):
    async def ours():
        start = time.perf_counter()
        async with site.connect() as backend:
            await backend.subprocess.run(["true"])
            return time.perf_counter() - start

    def theirs(peer):
        start = time.perf_counter()
        with peer(site) as connected:
            connected.call("run", "true")
            return time.perf_counter() - start

    samples = [(await ours(), theirs(Execnet), theirs(Mitogen)) for _ in range(site.repeats(9))]
    medians = [statistics.median(column) * 1000 for column in zip(*samples, strict=True)]
    row = versus("Connect to first command", dict(zip(("ours", "execnet", "Mitogen"), medians, strict=True)))
    yield row.at_least(560 / 460 if site.rtt_ms else 273 / 200)


@case()
async def operations(site):
    data = os.urandom(4096)
    path = str(site.put("small", data))
    async with (
        site.connect() as backend,
        bare_asyncssh(site) as bare,
        bare.start_sftp_client() as sftp,
        floor_of(site) as floor,
    ):
        with Execnet(site) as execnet, Mitogen(site) as mitogen, OpenSsh(site) as openssh:

            def transports(*call):
                return {"execnet": lambda: execnet.call(*call), "Mitogen": lambda: mitogen.call(*call)}

            async def sftp_read():
                async with sftp.open(path, "rb") as file:
                    await file.read()

            echo = {
                "ours": lambda: backend.subprocess.run(["echo", "hi"]),
                "asyncssh": lambda: bare.run(f"{BWRAP} echo hi"),
                "OpenSSH": lambda: openssh.run(f"{BWRAP} echo hi"),
                "floor": lambda: floor(ECHO),
                **transports("run", "echo", "hi"),
            }
            yield versus("Sandboxed `echo hi`", await race(echo, site.repeats(100), rounds=site.rounds)).judged(site, 3)

            read = {"ours": lambda: backend.fs.read_bytes(path), "asyncssh": sftp_read, **transports("read", path)}
            read["floor"] = lambda: floor(b"read small")
            yield versus("Read 4 KiB", await race(read, site.repeats(500))).judged(site, 2)

            write = {"ours": lambda: backend.fs.write_bytes(path, data), **transports("write", path, data)}
            write["floor"] = lambda: floor(b"write " + data)
            write["disk"] = lambda: write_durably(site.workspace, data)
            figures = await race(write, site.repeats(200), rounds=site.rounds)
            disk = figures.pop("disk")
            figures["ours"] -= disk
            figures["floor"] -= disk
            yield versus("Write 4 KiB, less the disk's own time", figures).judged(site, 1.6)


@case()
async def many_commands(site):
    async with site.connect() as backend:

        async def sleepers(count):
            done = await asyncio.gather(*(backend.subprocess.run(["sleep", "1"]) for _ in range(count)))
            return sum(each.exit_code == 0 for each in done)

        with Mitogen(site) as mitogen:
            contenders = {"ours": lambda: sleepers(64), "Mitogen": lambda: mitogen.call("run_many", 64, "sleep", "1")}
            yield versus("64 `sleep 1` at once", await race(contenders, 3)).at_least(1061 / 1100)
        start = time.perf_counter()
        succeeded = await sleepers(1000)
        elapsed = (time.perf_counter() - start) * 1000
        yield Row(
            "1,000 `sleep 1` at once", elapsed, target="all succeed", measured=str(succeeded), met=succeeded == 1000
        )


@case(at=(40, 150))
async def resuming(site):
    async def plain_login():
        async with bare_asyncssh(site) as bare:
            await bare.run("true")

    async with site.connect() as backend:
        samples = []
        for _ in range(5):
            site.relay.refuse()
            site.relay.cut()
            pending = asyncio.ensure_future(backend.fs.stat("."))
            await asyncio.sleep(0.5)
            site.relay.restore()
            samples.append(await once(lambda: pending))  # noqa: B023
    allowed = await median(plain_login, 5) + 2 * site.ping_ms
    row = Row("Work continues after the network returns", statistics.median(samples))
    yield row.beside({"an SSH login + 2 RT": allowed}).at_least(1)
