"""Calls from a program to local functions, and the values that they carry."""

import asyncio
import math
import sys

import pytest

from ptc_ssh.errors import OperationError
from ptc_ssh.runtime.types import Binding, ErrorClass
from tests.support.programs import OnHost, both_languages, open_programs

CATCH = (
    """
    try:
        await {}
    except LabError as error:
        return [error.member, str(error), await lab.echo(1)]
    """,
    """
    try {{ await {} }} catch (error) {{
      if (error instanceof LabError && error instanceof Error) return [error.member, error.message, await lab.echo(1)];
    }}
    """,
)


async def caught(programs, python, typescript=None):
    """The member and the message of a failed call, after which another call must work."""
    member, message, later = await programs.value(programs.pick(*CATCH).format(programs.pick(python, typescript)))
    assert later == 1
    return member, message


@both_languages
async def test_a_failure_or_a_lossy_value_fails_that_call_alone(programs):
    programs.functions["nan"] = lambda _: {"rows": [math.nan]}
    assert await caught(programs, "lab.fail()") == ("fail", "the lab is closed")
    member, message = await caught(programs, "lab.nan()")
    assert member == "nan" and "result.rows[0] is nan" in message
    programs.calls.clear()
    member, message = await caught(programs, "lab.echo({'a': [{1}]})", "lab.echo({ a: [new Set()] })")
    assert member == "echo" and "args.a[0] is of type set" in message.lower()
    assert programs.calls == [1]


@both_languages
async def test_any_function_name_works(programs):
    names = ["my-tool", "class", "__proto__", "constructor", "__class__", "_hidden", "state", "then", 'é"\n']
    bindings = [Binding("lab", {name: lambda _, name=name: name for name in names})]
    value = await programs.value(
        "return [await lab[name]() for name in lab] + [await lab.__class__(), await lab.state()]",
        """
        if (Object.getPrototypeOf(lab) !== null) throw new Error("it has a prototype");
        return Promise.all([...Object.keys(lab), "__class__", "state"].map((name) => lab[name]()));
        """,
        bindings=bindings,
    )
    assert value == [*names, "__class__", "state"]


@both_languages
async def test_values_cross_unchanged(programs):
    deep = 0
    for _ in range(127):
        deep = [deep]
    sent = [None, True, 0.1, -0.0, 2**53 - 1, 1e300, "é😀\0\u2028", {"__proto__": {"": []}}, deep]
    programs.functions["give"] = lambda _: sent
    programs.functions["big"] = lambda _: [2**64 - 1, -(2**63)]
    assert repr(await programs.value("return await lab.echo(await lab.give())")) == repr(sent)
    assert await programs.value("return 2 ** 60") == 2**60
    if programs.language == "python":
        assert await programs.value("return await lab.big()") == [2**64 - 1, -(2**63)]
    else:
        assert "too large for JavaScript" in (await caught(programs, "lab.big()"))[1]


@both_languages
async def test_ten_thousand_gathered_calls_queue_in_the_program(programs):
    value = await programs.value(
        "return await asyncio.gather(*(lab.echo(i) for i in range(10_000)))",
        "return await Promise.all(Array.from({ length: 10_000 }, (_, i) => lab.echo(i)))",
    )
    assert value == programs.calls == list(range(10_000))


@pytest.mark.full
@pytest.mark.once
@both_languages
async def test_a_hundred_thousand_calls_run_in_flat_memory(programs):
    async def same(args):
        return args

    programs.functions.update(same=same, blocks=lambda _: sys.getallocatedblocks())
    samples = await programs.value(
        """
        import sys
        samples = []
        for _ in range(10):
            for _ in range(100):
                await asyncio.gather(*(lab.same(n=n) for n in range(100)))
            samples.append([sys.getallocatedblocks(), await lab.blocks()])
        return samples
        """,
        """
        require("node:v8").setFlagsFromString("--expose-gc");
        const collect = require("node:vm").runInNewContext("gc"), samples = [];
        for (let round = 1; round <= 1000; round++) {
          await Promise.all(Array.from({ length: 100 }, (_, n) => lab.same({ n })));
          if (round % 100 === 0) collect(), samples.push([process.memoryUsage().heapUsed / 32, await lab.blocks()]);
        }
        return samples;
        """,
    )
    # One object kept for each call would add 80,000 on its side.
    assert all(last - first < 20_000 for first, last in zip(samples[1], samples[-1], strict=True)), samples


@both_languages
async def test_large_calls_queue_by_size_and_one_too_large_fails_alone(connect, language):
    programs = await open_programs(connect, language, max_message_bytes=10_000)

    async def length(text):
        await asyncio.sleep(0.01)
        return len(text)

    programs.functions["length"] = length
    value = await programs.value(
        "return await asyncio.gather(*(lab.length('x' * 6000) for _ in range(4)))",
        "return await Promise.all([1, 2, 3, 4].map(() => lab.length('x'.repeat(6000))))",
    )
    assert value == [6000] * 4
    assert "over the limit" in (await caught(programs, "lab.echo('x' * 10_000)", "lab.echo('x'.repeat(10_000))"))[1]


@both_languages
async def test_calls_still_running_at_the_end_are_cancelled_and_awaited(programs):
    ended = []

    async def slow(_):
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.02)
            ended.append(True)

    programs.functions["slow"] = slow
    value = await programs.value(
        "task = asyncio.create_task(lab.slow())\nawait asyncio.sleep(0)\nreturn await lab.echo(1)",
        "return await Promise.race([lab.slow(), lab.echo(1)])",
    )
    assert (value, ended) == (1, [True])


@both_languages
async def test_the_helper_hands_outcomes_to_the_program_and_a_copy_to_the_client(programs, workspace):
    dispatcher = OnHost()
    bindings = [Binding("host", {"run": None}, ErrorClass("HostError", "member"), dispatcher)]
    bad_cwd = ["programs.run.run", {"language": "python", "cwd": "/absent", "timeout_ms": None}]
    facts, message = await programs.value(
        f"""
        facts = await asyncio.gather(*(host.run(["helper.host.environment", {{}}]) for _ in range(300)))
        try:
            await host.run({bad_cwd})
        except HostError as error:
            return facts, str(error)
        """,
        f"""
        const None = null;
        const ask = () => host.run(["helper.host.environment", {{}}]);
        const facts = await Promise.all(Array.from({{ length: 300 }}, ask));
        return [facts, await host.run({bad_cwd}).catch((error) => error instanceof HostError && error.message)];
        """,
        bindings=bindings,
    )
    *copies, failure = dispatcher.copies
    assert facts == copies and "PATH" in facts[0]["variables"] and len(facts) == 300
    assert isinstance(failure, OperationError) and failure.message == message
