"""What must hold behind every launcher."""

import asyncio

from tests.support.logins import reach
from tests.support.main_job import said
from tests.support.relay import Relay
from tests.support.waiting import eventually


async def survives_a_cut(host, **fields):
    with Relay(host.port) as relay:
        async with reach(host, ssh_config=relay.ssh_config(host), **fields) as backend:
            states = []
            backend.on_connection(lambda event: states.append(event.state))
            command = "echo once >>count; until [ -e go ]; do sleep 0.02; done; cat count; rm count go"
            running = asyncio.create_task(said(backend, command))
            await eventually(lambda: said(backend, "ls count || true"))
            relay.cut()
            await backend.fs.write_text("go", "")
            assert await running == "once"
            assert states == ["reconnecting", "resumed"]


async def keeps_a_detached_job(host, **fields):
    async with reach(host, **fields) as backend:
        job = await backend.subprocess.jobs.start(["sh", "-c", "until rm go 2>&-; do sleep 0.02; done; echo done"])
    async with reach(host, **fields) as backend:
        await backend.fs.write_text("go", "")
        async with backend.subprocess.jobs.output(job.id, follow=True) as pieces:
            assert b"".join([piece.data async for piece in pieces]) == b"done\n"
