"""Programs, and their calls to tools."""

import asyncio
import statistics
from functools import partial

import ptc_ssh
from benchmarks.floor import floor_of
from benchmarks.harness import Row, case, median, race, value_of, versus
from benchmarks.peers import Execnet, bare_asyncssh
from tests.support.tools import tool_path

TIMED_CALLS = """
import time
times = []
for i in range({count}):
    start = time.perf_counter()
    {call}
    times.append(time.perf_counter() - start)
"""
BATCHES = "for _ in range(10):\n    await asyncio.gather(*(tools.echo(value=i) for i in range(100)))"
IN_TURN = "for n in range(200):\n    await tools.read(file_path=f'file{n}')"
GATHERED = "files = await asyncio.gather(*(tools.read(file_path=f'file{n}') for n in range(200)))"
PEER_BATCHES = """
for _ in range(10):
    for i in range(100):
        channel.send({"value": i})
    for i in range(100):
        channel.receive()
channel.send(None)
"""


def echo_registry():
    registry = ptc_ssh.ToolRegistry()

    @registry.tool(parallel=True)
    async def echo(value: int) -> int:
        """Give the value back."""
        return value

    return registry


def put_sources(site):
    return [str(site.put(f"file{number}", b"a line of some source file\n" * 150)) for number in range(200)]


@case()
async def starting_programs(site):
    async with (
        site.connect(node=tool_path("node/bin/node")) as backend,
        ptc_ssh.Session(backend) as python,
        ptc_ssh.Session(backend, language="typescript") as typescript,
        floor_of(site) as floor,
    ):
        with Execnet(site) as execnet:
            contenders = {
                "ours": lambda: value_of(python, "return 1"),
                "execnet + bwrap": lambda: execnet.program("channel.send(1)"),
            }
            others = {
                "typescript": lambda: value_of(typescript, "const one: number = 1; return one"),
                "floor": lambda: floor.run("result = 1"),
            }
            paused = await race(contenders | others, site.repeats(15), rounds=site.rounds, pause=0.25)
            in_typescript, least = paused.pop("typescript"), paused.pop("floor")
            yield versus("`return 1` after a pause", paused | {"floor": least}).judged(site, 51 / 4)
            yield versus("The same in TypeScript", paused | {"ours": in_typescript}).judged(site, 51 / 15)
            yield versus("`return 1` back to back", await race(contenders, site.repeats(75))).judged(site, 51 / 8)


@case()
async def local_calls(site):
    count = site.repeats(1000)
    ours = TIMED_CALLS.format(count=count, call="await tools.echo(value=i)")
    theirs = (
        TIMED_CALLS.format(count=count, call="channel.send({'value': i}); channel.receive()") + "channel.send(times)"
    )
    async with site.session(echo_registry()) as session, floor_of(site) as floor:
        with Execnet(site) as execnet:
            times = {"ours": [], "floor": [], "execnet + bwrap": []}
            for _ in range(1 if site.rtt_ms else 5):
                times["ours"] += await value_of(session, ours + "return times")
                times["floor"] += await floor.run(ours + "result = times")
                times["execnet + bwrap"] += execnet.program(theirs, count)
            medians = {name: statistics.median(samples) * 1000 for name, samples in times.items()}
            yield versus("One call to a local tool", medians).judged(site, 0.53 / 0.45)

            contenders = {
                "ours": lambda: value_of(session, BATCHES),
                "execnet + bwrap": lambda: execnet.program(PEER_BATCHES, 1000),
            }
            yield versus("1,000 calls, 100 at a time", await race(contenders, site.repeats(10))).judged(site, 1, 11)


@case(at=(0, 40))
async def built_in_calls(site):
    paths = put_sources(site)
    async with site.session() as session:
        await value_of(session, "pass")
        await asyncio.sleep(0.1)
        if site.rtt_ms:
            elapsed = await median(lambda: value_of(session, IN_TURN), 1, warm_up=False)
            yield Row("200 `tools.read` in turn", elapsed).within(site, 201)
            elapsed = await median(lambda: value_of(session, GATHERED), 5)
            yield Row("200 `tools.read` gathered", elapsed).at_most(10 * site.ping_ms)
            return
        async with bare_asyncssh(site) as bare, bare.start_sftp_client() as sftp, floor_of(site) as floor:

            async def sftp_loop():
                for path in paths:
                    async with sftp.open(path, "rb") as file:
                        await file.read()

            for name, source, target_ms in (("in turn", IN_TURN, 250), ("gathered", GATHERED, 80)):
                contenders = {"ours": partial(value_of, session, source), "floor": partial(floor.run, source)}
                figures = await race({**contenders, "SFTP loop": sftp_loop}, 15, rounds=site.rounds)
                yield versus(f"200 `tools.read` {name}", figures).at_least(294 / target_ms)
