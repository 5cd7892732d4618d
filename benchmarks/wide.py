"""Every tool: its round trips, and how its time grows with its job through each interface."""

import asyncio
import json
import runpy
import statistics
import struct
import zlib
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial

from benchmarks.harness import Row, call, case, once, race
from benchmarks.interfaces import over_facade, over_mcp, quietly

SCALES = 1, 10
LINE = "    result = compute(value, other) + 1  # note\n"
TOOLS = """
import ptc_ssh

registry = ptc_ssh.ToolRegistry()
for number in range({count}):

    @registry.tool(name=f"tool{{number}}")
    def tool(path: str, depth: int = 1) -> dict[str, int]:
        "One of many."
        return {{}}
"""


def png(size):
    def chunk(kind, data):
        return struct.pack("!I", len(data)) + kind + data + struct.pack("!I", zlib.crc32(kind + data))

    rows = size // 1000
    pixels = chunk(b"IDAT", zlib.compress(bytes(1000 * rows), 0))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", struct.pack("!2I5B", 999, rows, 8, 0, 0, 0, 0)) + pixels


@case(at=(0, 40))
async def every_tool(site):
    site.put("picture.png", png(4000))
    site.put("file", (LINE * 100 + "last\n").encode())
    times = defaultdict(list)
    async with site.session() as session:

        async def timed(name, **arguments):
            pending = asyncio.ensure_future(call(session, name, **arguments))
            times[name].append(await once(lambda: pending))
            return pending.result()

        for _ in range(7):
            await timed("read", file_path="file")
            await timed("edit", file_path="file", old_string="last", new_string="last!")
            await timed("write", file_path="file", content=LINE * 100 + "last\n")
            await timed("read_image", file_path="picture.png")
            await timed("glob", pattern="*.png")
            await timed("grep", pattern="last")
            await timed("bash", command="echo hi")
            await timed("run_code", code="return 1", description="One")
            job = (await call(session, "bash", command="sleep 60", run_in_background=True))["jobId"]
            await timed("job_output", job_id=job)
            await timed("job_list")
            await timed("job_kill", job_id=job)
            terminal = {"sessionId": (await timed("terminal_open"))["sessionId"]}
            await timed("terminal_send", **terminal, text="echo hi")
            await timed("terminal_read", **terminal)
            await timed("terminal_signal", **terminal, signal="SIGINT")
            await timed("terminal_list")
            await timed("terminal_close", **terminal)
    for name, samples in times.items():
        row = Row(f"The `{name}` tool", statistics.median(samples))
        if site.rtt_ms:
            row.within(site, 1).measured += f"; {site.undelayed[row.work]:.1f} ms at 0 ms"
            yield row
        else:
            site.undelayed[row.work] = row.ours


def _jobs(site, scale):
    """Each kind of size, as the calls that exercise it. The first read earns the right to write."""

    def put(name, data):
        return site.put(f"{name}{scale}", data.encode()).name

    folder = site.workspace / f"folder{scale}"
    folder.mkdir()
    for number in range(2000 * scale):
        (folder / f"file{number}.c").touch()
    text = LINE * 2000 * scale
    source, written = put("source", text + "last\n"), put("written", text)
    picture = site.put(f"picture{scale}.png", png(200_000 * scale)).name
    numbers = f"seq {100_000 * scale}"
    return {
        "`read`, 2,000 lines": ("read", {"file_path": source, "limit": 2000 * scale}),
        "`read`, a line of 100 kB": ("read", {"file_path": put("line", "x" * 100_000 * scale)}),
        "`read_image`, 200 kB": ("read_image", {"file_path": picture}),
        "`write`, 2,000 lines": ("write", {"file_path": written, "content": text.replace("note", "other")}),
        "`edit`, 1 of 2,000 lines": ("edit", {"file_path": source, "old_string": "last", "new_string": "last!"}),
        "`edit`, 2,000 matches": (
            "edit",
            {"file_path": put("matches", text), "old_string": "+ 1", "new_string": "+ 1 ", "replace_all": True},
        ),
        "`glob`, 2,000 files": ("glob", {"pattern": "*.c", "path": folder.name}),
        "`grep`, 2,000 matches": ("grep", {"pattern": "compute", "path": source}),
        "`bash`, 100,000 lines": ("bash", {"command": numbers}),
        "`run_code`, 10,000 log lines": (
            "run_code",
            {"code": f"for n in range({10_000 * scale}): print(n)", "description": "Print"},
        ),
    }


async def _maybe_await(result):
    return await result if asyncio.iscoroutine(result) else result


async def _flood_terminal(call_tool, scale):
    terminal = {"sessionId": (await _maybe_await(call_tool("terminal_open")))["sessionId"]}
    await _maybe_await(call_tool("terminal_send", **terminal, text=f"seq {10_000 * scale}"))
    await _maybe_await(call_tool("terminal_read", **terminal))
    await _maybe_await(call_tool("terminal_close", **terminal))


async def _flood_job(call_tool, scale):
    started = await _maybe_await(call_tool("bash", command=f"seq {100_000 * scale}", run_in_background=True))
    await _maybe_await(call_tool("job_output", job_id=started["jobId"], wait=True))


async def _together(call_tool, scale, blocks):
    one, count = partial(call_tool, "run_code", code="await asyncio.sleep(0.01)", description="Wait"), 3 * scale
    with ThreadPoolExecutor(count) as threads:
        start = partial(asyncio.get_running_loop().run_in_executor, threads, one) if blocks else one
        await asyncio.gather(*(start() for _ in range(count)))


def _over_cli(site, *options):
    return lambda name, **arguments: quietly(
        *site.cli("call", *options, name, "-"), input=json.dumps(arguments).encode()
    )


@asynccontextmanager
async def _interfaces(site, tools=None):
    """Gives a function for each that calls a tool. `tools` is a file with a registry."""
    options = ("--tools", str(tools)) if tools else ()
    ours, facades = (tools and runpy.run_path(tools)["registry"] for _ in range(2))
    async with site.session(ours) as session, over_facade(site, facades) as facade, over_mcp(site, *options) as remote:
        yield {"library": partial(call, session), "facade": facade, "CLI": _over_cli(site, *options), "MCP": remote}


@case(at=(0,))
async def growth(site):
    """The CLI connects for each call, and has no terminals and no jobs of its own."""
    times = defaultdict(dict)

    async def compare(work, interface, contenders):
        rounds = 1 if interface == "CLI" else 3  # Short jobs feel the machine's drift the most.
        times[work][interface] = list((await race(dict(enumerate(contenders)), 5, rounds=rounds)).values())

    usual, large = (_jobs(site, scale) for scale in SCALES)
    async with _interfaces(site) as interfaces:
        for interface, call_tool in interfaces.items():
            for work in usual:
                calls = usual[work], large[work]
                for name, arguments in calls:
                    if name in ("write", "edit"):
                        await _maybe_await(call_tool("read", file_path=arguments["file_path"], limit=1))
                await compare(work, interface, [partial(call_tool, name, **arguments) for name, arguments in calls])
            lasting = {"A job, 100,000 lines": _flood_job, "A terminal, 10,000 lines": _flood_terminal}
            together = {"3 programs at once": partial(_together, blocks=interface in ("facade", "CLI"))}
            for work, job in (together if interface == "CLI" else lasting | together).items():
                await compare(work, interface, [partial(job, call_tool, scale) for scale in SCALES])

    files = [site.local / f"tools{scale}.py" for scale in SCALES]
    for file, scale in zip(files, SCALES, strict=True):
        file.write_text(TOOLS.format(count=100 * scale))
    async with _interfaces(site, files[0]) as few, _interfaces(site, files[1]) as many:
        for interface in few:
            runs = [partial(each[interface], "run_code", code="return 1", description="One") for each in (few, many)]
            await compare("`run_code`, 100 tools", interface, runs)

    for work, figures in times.items():
        worst = max(large / usual for usual, large in figures.values())
        yield Row(work, figures["library"][0], target="12x", measured=f"{worst:.1f}x", met=worst <= 12, sizes=figures)
