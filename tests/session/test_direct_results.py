"""Results that the helper hands straight to a program."""

import asyncio

from ptc_ssh import Deny, Session, ToolRegistry
from ptc_ssh.link.lane import Lane

SIZE = 6_000_000
READ = 'len((await tools.read(file_path="big"))["text"])'


async def test_a_result_that_nobody_listens_for_stays_on_the_host(backend, monkeypatch):
    await backend.fs.write_text("big", "x" * SIZE)
    sizes, deliver = [], Lane.stdout_received
    monkeypatch.setattr(Lane, "stdout_received", lambda lane, data: (sizes.append(len(data)), deliver(lane, data)))
    async with Session(backend) as session:
        assert (await session.run_code(READ)).value == SIZE
        assert 0 < sum(sizes) < 10_000
        assert (await session.run_code(READ, on_event=lambda event: None)).value == SIZE
        assert sum(sizes) > SIZE


async def test_a_large_result_is_heard_before_the_next_call_is_judged(backend):
    await backend.fs.write_text("big", "x" * SIZE)
    registry = ToolRegistry()

    def after_a_read(event):
        if event.type == "tool/ptc-dispatch" and event.name == "read":
            registry.pre_execute(lambda ctx: Deny("it has read a secret"), tools=["bash"])

    async with Session(backend, registry, on_event=after_a_read) as session:
        result = await session.run_code(f"{READ}\nawait tools.bash(command='true')")
    assert "it has read a secret" in result.error.message


async def test_results_wait_in_order_for_a_program_that_is_not_reading(backend):
    for number in range(8):
        await backend.fs.write_text(f"file{number}", str(number) * 200_000)
    program = """
import os, time
reads = [asyncio.ensure_future(tools.read(file_path=f"file{number}")) for number in range(8)]
await asyncio.sleep(0)
await asyncio.sleep(0)
while not os.path.exists("all heard"):
    time.sleep(0.01)
return [(await read)["text"] == str(number) * 200_000 for number, read in enumerate(reads)]
"""
    heard = asyncio.Queue()
    async with Session(backend, on_event=lambda e: e.type == "tool/ptc-dispatch" and heard.put_nowait(e)) as session:
        running = asyncio.ensure_future(session.run_code(program))
        for _ in range(8):
            await heard.get()
        await backend.fs.write_text("all heard", "")
        assert (await running).value == [True] * 8
