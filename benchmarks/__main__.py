import asyncio
import importlib
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

import click

from benchmarks import report
from benchmarks.harness import CASES, Site, median
from benchmarks.peers import bare_asyncssh
from tests.support.host import Host
from tests.support.relay import Relay

for module in ("operations", "programs", "transfers", "memory", "interfaces", "wide", "profile"):
    importlib.import_module(f"benchmarks.{module}")


async def ping(site):
    """One round trip: a byte echoed on an open SSH channel."""
    async with bare_asyncssh(site) as bare, bare.create_process("cat") as cat:
        return await median(lambda: (cat.stdin.write("x"), cat.stdout.read(1))[1], site.repeats(500))


async def measure(function, host, rtt_ms, undelayed):
    with ExitStack() as stack:
        relay = stack.enter_context(Relay(host.port, rtt_ms)) if rtt_ms else None
        local = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        ssh_config = relay.ssh_config(host) if relay else host.ssh_config
        site = Site(host, ssh_config, rtt_ms, relay, host.new_workspace(), local, undelayed)
        stack.callback(shutil.rmtree, site.workspace)
        site.ping_ms = await ping(site)
        rows = []
        async for row in function(site):
            row.rtt_ms = rtt_ms
            undelayed.setdefault(row.work, row.ours)
            click.echo(report.line(row))
            rows.append(row)
        return rows


@click.command()
@click.argument("cases", nargs=-1, type=click.Choice([function.__name__ for function, _ in CASES]))
@click.option("--rtt", multiple=True, type=int, default=(0, 40, 150), help="Round trip in ms. 0 is always run.")
@click.option("--write-docs", is_flag=True, help="Put the table and the chart into docs/.")
def main(cases, rtt, write_docs):
    """Measure ptc-ssh and its peers, and print each target beside its result. With no case named, run them all."""
    rows = []
    click.echo(report.HEADER)
    with Host() as host:
        for function, at in CASES:
            undelayed = {}
            for rtt_ms in at if not cases or function.__name__ in cases else ():
                rows += asyncio.run(measure(function, host, rtt_ms, undelayed)) if rtt_ms in (0, *rtt) else []
    verdicts = [row.met for row in rows if row.met is not None]
    beyond = sum(row.met is False and row.beyond_floor for row in rows)
    click.echo(f"\n{sum(verdicts)} of {len(verdicts)} targets met. {beyond} of the rest lie beyond the floor.")
    if write_docs:
        report.write_docs(rows)


if __name__ == "__main__":
    main(prog_name="scripts/benchmark")
