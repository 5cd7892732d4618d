"""Bulk data, trees and search."""

import asyncio
import os
import random
import shutil
import statistics
import subprocess
from functools import partial

from benchmarks.floor import floor_of
from benchmarks.harness import MIB, Row, case, median, once, race, versus
from benchmarks.peers import Mitogen, OpenSsh, bare_asyncssh
from ptc_ssh import SpawnSpec

SIZE = 128 * MIB
PIECE = 4 * MIB


async def drain_stdout(backend, *argv):
    spec = SpawnSpec(argv=argv, cwd=".", stdin="ignore", stdout="pipe", stderr="ignore", grace_ms=1000)
    async with backend.subprocess.spawn(spec) as process:
        return sum([len(chunk) async for chunk in process.stdout])


async def _drain_file(backend, path):
    async with backend.fs.read_stream(path) as chunks:
        async for _ in chunks:
            pass


def _rates(figures):
    return {name: SIZE / MIB / (elapsed / 1000) for name, elapsed in figures.items()}


@case()
async def bulk(site):
    data = os.urandom(SIZE)
    source, copy, local = site.put("big", data), site.workspace / "copy", site.local / "big"
    local.write_bytes(data)
    offsets = range(0, SIZE, PIECE)
    options = {"repeats": {0: 10, 40: 3}.get(site.rtt_ms, 1), "warm_up": False}
    async with site.connect() as backend, bare_asyncssh(site) as bare, floor_of(site) as floor:
        with Mitogen(site) as mitogen, OpenSsh(site) as openssh:

            async def bare_download():
                async with bare.create_process(f"cat {source}", encoding=None) as process:
                    while await process.stdout.read(MIB):
                        pass

            def pipelined(calls):
                for receiver in [mitogen.start(*call) for call in calls]:
                    receiver.get().unpickle()

            down = {
                "ours": lambda: _drain_file(backend, "big"),
                "stdout": lambda: drain_stdout(backend, "cat", "big"),
                "asyncssh": bare_download,
                "OpenSSH": lambda: openssh.run(f"cat {source}", stdout=subprocess.DEVNULL),
                "Mitogen": lambda: pipelined(("read", str(source), offset, PIECE) for offset in offsets),
            }
            if not site.rtt_ms:
                down |= {"floor": lambda: floor(b"download big"), "stdout's floor": lambda: floor(b"stdout big")}
            rates = _rates(await race(down, **options, rounds=site.rounds))
            stdout = {"ours": rates.pop("stdout"), "floor": rates.pop("stdout's floor", None)}
            times = 3 if site.rtt_ms else 400 / 428
            yield versus("Download 128 MiB", rates, "MiB/s").at_least(times)
            yield versus("128 MiB of stdout", rates | stdout, "MiB/s").at_least(times)

            def durable(upload):
                """Our writes reach the disk before they return, so the peers' are made to."""
                return lambda: (upload(), site.on_host("sync", copy))

            pieces = [("write", str(copy), data[offset : offset + PIECE], "ab") for offset in offsets]
            up = {
                "ours": lambda: backend.fs.write_bytes("copy", data),
                "scp": durable(lambda: openssh.scp(local, f"{openssh.alias}:{copy}")),
                "Mitogen": durable(lambda: pipelined(pieces)),
            }
            rates = _rates(await race(up, **options, rounds=site.rounds, before=lambda: copy.unlink(missing_ok=True)))
            yield versus("Upload 128 MiB, to disk", rates, "MiB/s").at_least(2.5 if site.rtt_ms else 400 / 446)

        for name, transfer in (("download", down["ours"]), ("upload", up["ours"])) if site.rtt_ms else ():
            running, samples = asyncio.ensure_future(transfer()), []
            while not running.done():
                samples.append(await once(lambda: backend.fs.stat(".")))
            row = Row(f"A small call during a bulk {name}", statistics.median(samples))
            row.target, row.measured = "2 RT", f"{row.ours / site.ping_ms:.2f} RT"
            row.met = row.ours <= 2 * site.ping_ms
            yield row


def make_tree(root, count):
    """Source-like files of 0.2 to 4 KiB, a hundred to a folder. One in a hundred holds `needle`."""
    chance = random.Random(count)
    for number in range(count):
        folder = root / f"part{number // 1000}" / f"module{number // 100}"
        folder.mkdir(parents=True, exist_ok=True)
        lines = [f"value_{chance.getrandbits(40):x} = compute({line})\n" for line in range(chance.randint(6, 130))]
        (folder / f"file{number}.{'h' if number % 50 == 0 else 'c'}").write_text(
            "".join(lines) + "needle\n" * (number % 100 == 0)
        )


@case(at=(0, 40))
async def trees(site):
    source, copy, back = site.local / "tree", site.workspace / "tree", site.local / "back"
    make_tree(source, 10_000)

    def clear(folder):
        shutil.rmtree(folder, ignore_errors=True)
        os.sync()

    async with site.connect() as backend:
        with OpenSsh(site) as openssh:
            remote = f"{openssh.alias}:{copy}/"
            push = {
                "ours": lambda: backend.fs.upload(source, "tree"),
                "rsync": lambda: openssh.rsync(f"{source}/", remote),
            }
            pull = {"ours": lambda: backend.fs.download("tree", back), "rsync": lambda: openssh.rsync(remote, back)}
            for name, contenders, folder in (("Push", push, copy), ("Pull", pull, back)):
                options = {"rounds": site.rounds + 1, "warm_up": False, "before": partial(clear, folder)}
                first = await race(contenders, 5, **options)
                yield versus(f"{name} 10,000 small files", first).at_least(1)
                yield versus(f"{name} them again, unchanged", await race(contenders, 5)).at_least(1)


@case(at=(0,))
async def searching(site):
    make_tree(site.workspace, 50_000)
    site.host.chown(site.workspace)

    def ripgrep(*arguments):
        return lambda: site.on_host("rg", *arguments, stdout=subprocess.PIPE)

    async with site.connect() as backend, site.connect(env={"PATH": "/nonexistent"}) as without:
        searches = {
            "grep": (lambda fs: fs.grep("needle"), ripgrep("-n", "needle", ".")),
            "glob": (lambda fs: fs.glob("**/*.h"), ripgrep("--files", "-g", "**/*.h")),
        }
        for name, (search, theirs) in searches.items():
            figures = await race({"ours": lambda: search(backend.fs), "ripgrep on the host": theirs}, 10)  # noqa: B023
            yield versus(f"`{name}` over 50,000 files", figures).at_least(1 / 1.3)
            yield Row(f"`{name}` without ripgrep", await median(lambda: search(without.fs), 3))  # noqa: B023
