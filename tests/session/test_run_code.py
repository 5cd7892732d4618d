"""`run_code` as a model uses it, on a real host."""

import asyncio
import re

import pytest

from ptc_ssh import Ask, Cancellation, Deny, Image, Output, Replace, Session, ToolContext, ToolError, ToolRegistry
from tests.support.fake_program import add_tool, offline_session
from tests.support.tools import tool_path
from tests.support.waiting import eventually


def run(session, code, options=None, **arguments):
    return session.call("run_code", {"code": code, "description": "A test", **arguments}, **options or {})


@pytest.mark.smoke
async def test_a_program_calls_the_host_and_a_local_tool(backend):
    registry = ToolRegistry()

    @registry.tool
    def join(parts: list[str]) -> str:
        return "+".join(parts)

    code = """
one = await tools.bash(command="printf CODE_ONE")
two = await tools.bash({"command": "printf CODE_TWO"})
print("joining")
return await tools.join(parts=[one["stdout"]["text"], two["stdout"]["text"]])
"""
    async with Session(backend, registry) as session:
        result = await run(session, code)
    assert result.text.splitlines()[:2] == ["joining", "CODE_ONE+CODE_TWO"]
    assert (result.value["logs"], result.value["result"]) == (["joining"], "CODE_ONE+CODE_TWO")


async def test_what_the_model_reads_of_a_success(backend):
    async with Session(backend) as session:
        for code, text in (
            ('return "a\\nb"', "a\nb"),
            ('print("log")\nreturn {"a": [1]}', 'log\n{\n  "a": [\n    1\n  ]\n}'),
            ("x = 1", "(The program ran, and printed and returned nothing.)"),
        ):
            assert (await run(session, code)).text.partition("\n[Sandbox")[0] == text


@pytest.mark.parametrize(
    "arguments",
    [{"description": " "}, {"code": ""}, {"timeoutMs": 0}, {"timeoutMs": None}, {"timeoutMs": "5"}, {"timeout": 5}],
)
async def test_bad_arguments_fail_before_the_host_is_used(arguments):
    result = await offline_session().call("run_code", {"code": "return 1", "description": "One", **arguments})
    assert result.error.code == "INVALID_ARGS"
    assert next(iter(arguments)) in result.text


async def test_a_failure_keeps_the_output_the_calls_the_images_and_the_contexts(backend):
    registry, image = ToolRegistry(), Image(b"png", "image/png")

    @registry.tool
    async def shot(ctx: ToolContext, name: str):
        ctx.add_context("A note.")
        return Output(name, image)

    prelude = """print("before")
await tools.bash(command="echo hi")
await tools.shot(name="first")
try: await tools.read(file_path="absent")
except ToolCallError: pass
"""
    endings = {"exception": "raise KeyError(1)", "timeout": "while True: pass", "worker-exit": "import os; os._exit(3)"}
    async with Session(backend, registry) as session:
        for kind, ending in endings.items():
            result = await run(session, prelude + ending, timeoutMs=1500 if kind == "timeout" else 60_000)
            assert result.error.code == "CODE_RUN_FAILED"
            assert result.text.startswith(f"Error: The program failed ({kind}): ")
            assert "Output:\nbefore\n" in result.text
            assert (
                "1. bash 'echo hi': completed\n2. shot 'first': completed\n3. read 'absent': failed (FS_NOT_FOUND)"
                in result.text
            )
            assert "Sandbox: workspace-write, " in result.text
            assert ("line 6" in result.text) is (kind == "exception")
            assert result.contexts[0] == image
            assert result.text.endswith("A note.")


async def test_failed_calls_are_catchable_and_name_the_tool(backend):
    registry, events = ToolRegistry(), []

    def refuse(args, ctx):
        raise ToolError("No such ticket.")

    add_tool(registry, "my-tool", refuse)
    add_tool(registry, "binary", lambda args, ctx: b"x")
    add_tool(registry, "echo", lambda args, ctx: args)
    registry.pre_execute(lambda ctx: Deny("not today"), tools=["bash"])
    code = """
deep = []
for _ in range(100): deep = [deep]
assert await tools.echo(deep=deep) == {"deep": deep}
assert not hasattr(tools, "run_code")
for name, args in [("my-tool", {}), ("binary", {}), ("bash", {"command": "true"}), ("read", {}), ("echo", {"a": {1}})]:
    try: await tools[name](args)
    except ToolCallError as error: print(error.toolName, "|", error.message)
"""
    async with Session(backend, registry, on_event=events.append) as session:
        result = await session.run_code(code)
    assert result.error is None
    assert result.logs[0] == "my-tool | No such ticket."
    assert result.logs[1].startswith("binary | binary ran, but its result is not lossless JSON")
    assert result.logs[2:4] == [
        "bash | bash was denied: not today",
        "read | Bad arguments for read: file_path is required.",
    ]
    assert result.logs[4].startswith("echo | ")
    settled = [event.name for event in events if event.type == "tool/ptc-dispatch"]
    assert settled == ["echo", "my-tool", "binary", "bash", "read"]


@pytest.mark.parametrize("language", ["python", "typescript"])
async def test_a_change_in_mid_run_governs_the_next_call(connect, workspace, host, language):
    (workspace / "a").write_text("secret")
    host.chown(workspace)
    registry, undo = ToolRegistry(), []
    changes = iter([
        lambda: registry.pre_execute(lambda ctx: Deny("no"), tools=["read"]),
        lambda: registry.guard(lambda ctx: "guarded", tools=["read"]),
        lambda: registry.restrict(deny=["read"]),
        lambda: registry.post_execute(lambda ctx, result: Replace(value={**result.value, "text": "***"})),
        lambda: registry.post_execute(lambda ctx, result: Deny("private"), tools=["read"]),
    ])  # fmt: skip

    def after_each_read(event):
        if event.type == "tool/ptc-dispatch":
            if undo:
                undo.pop().remove()
            if registration := next(changes, lambda: None)():
                undo.append(registration)

    code = {
        "python": """for _ in range(7):
            try: print((await tools.read(file_path="a"))["text"])
            except ToolCallError as error: print(error)""",
        "typescript": """for (let i: number = 0; i < 7; i++)
            console.log(await tools.read({ file_path: "a" }).then((read) => read.text, (error) => error.message));""",
    }
    backend = await connect(node=str(tool_path("node/bin/node")))
    async with Session(backend, registry, language=language, on_event=after_each_read) as session:
        result = await session.run_code(code[language])
    assert (result.error, result.logs[0], result.logs[6]) == (None, "secret", "secret")
    assert result.logs[1:3] == ["read was denied: no", "read was denied: guarded"]
    assert result.logs[3].startswith("There is no tool named 'read'.")
    assert result.logs[4:6] == ["***", "The result of read was withheld: private"]


async def test_direct_results_skip_the_client_come_in_order_and_match_relayed_ones(
    backend, workspace, host, monkeypatch
):
    for n in range(40):
        (workspace / str(n)).write_text(f"{n}\n" * (20_000 if n == 0 else 1))
    host.chown(workspace)
    code = """
order = []
async def read(n):
    try: value = await tools.read(file_path=str(n), limit=1)
    except ToolCallError as error: value = str(error)
    order.append(n)
    return value
return [await asyncio.gather(*map(read, range(41))), order]
"""
    relayed, call = [], backend.link.call
    monkeypatch.setattr(
        backend.link, "call", lambda op, *args, **options: relayed.append(op) or call(op, *args, **options)
    )
    async with Session(backend) as session:
        direct = await session.run_code(code)
        assert "files.tools.read" not in relayed
        session.registry.post_execute(lambda ctx, result: None)
        assert (await session.run_code(code)).value == direct.value
    assert relayed.count("files.tools.read") == 41
    assert direct.value[1] == list(range(41))
    assert direct.value[0][7]["text"] == "7\n"


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "return [await tools.read(args) for args in {}]"),
        ("typescript", "return await Promise.all({}.map((args) => tools.read(args)))"),
    ],
)
async def test_a_program_a_model_and_the_log_get_the_same_lines(connect, workspace, language, code):
    texts = ["", "\n", "\ufeff", "\ufeffcafé\r\n\r\n\ufeffb\rc\u2028d\r\r\nlast", "a\n\ufeffb\n"]
    texts.append("a" * 9000 + '\n\0"}\\\0\U0001f600')
    for number, text in enumerate(texts):
        (workspace / str(number)).write_bytes(text.encode())
    reads = [*({"file_path": str(number)} for number in range(len(texts))), {"file_path": "4", "offset": 2}]
    backend, events = await connect(node=tool_path("node/bin/node")), []
    async with Session(backend, language=language, on_event=events.append) as session:
        results = [await session.call("read", args) for args in reads]
        assert (await session.run_code(code.format(reads))).value == [result.value for result in results]
    logged = [event.data["content"] for event in events if event.type == "tool/ptc-dispatch"]
    assert logged == [result.text for result in results]
    assert [line["text"] for line in results[3].value["lines"]] == ["café", "", "\ufeffb\rc\u2028d\r", "last"]
    assert [result.value["text"] for result in results[:-1]] == texts
    assert results[-1].value["lines"] == [{"number": 2, "text": "\ufeffb"}]


async def test_a_program_copies_a_large_file_exactly(backend, workspace, host):
    data = "".join(f"{n} é\t{'x' * (3000 if n % 100 == 0 else 60)}\r\n" for n in range(50_000)).encode()
    (workspace / "big").write_bytes(data)
    host.chown(workspace)
    async with Session(backend) as session:
        code = 'await tools.write(file_path="copy", content=(await tools.read(file_path="big"))["text"])'
        assert (await session.run_code(code)).error is None
    assert (workspace / "copy").read_bytes() == data


async def test_the_wait_for_approval_counts_and_the_timeout_says_so(backend, workspace):
    registry = ToolRegistry()
    registry.pre_execute(lambda ctx: Ask(), tools=["bash"])

    async def slow(request):
        return await asyncio.sleep(60, True)

    async with Session(backend, registry, approver=slow) as session:
        await session.run_code("pass")  # so that the deadline does not go on starting Python
        result = await session.run_code('await tools.bash(command="touch ran")', timeout_ms=2000)
    assert result.error.kind == "timeout"
    assert re.search(r"\d\.\d s went on waiting for approval", result.error.message)
    assert not (workspace / "ran").exists()


@pytest.mark.parametrize("how", ["handle", "task", "close"])
async def test_cancelling_ends_the_running_call_and_starts_no_other(backend, workspace, how):
    events, handle = [], Cancellation()
    code = (
        'print("began")\nawait asyncio.gather(tools.bash(command="echo $$ >pid; sleep 60"), tools.bash(command=">ran"))'
    )
    async with Session(backend, on_event=events.append) as session:
        task = asyncio.create_task(run(session, code, {"cancellation": handle}))
        await eventually(lambda: (workspace / "pid").exists())
        await session.aclose() if how == "close" else {"handle": handle, "task": task}[how].cancel()
        await asyncio.wait([task])
    assert [(event.type, event.data.get("code")) for event in events[1:]] == [
        ("tool/ptc-dispatch-start", None),
        ("tool/ptc-dispatch", "ABORTED"),
        ("tool/result", "CODE_RUN_FAILED"),
    ]
    assert not (workspace / "ran").exists()
    if how != "task":
        assert all(part in task.result().text for part in ("(abort)", "began", "cancelled while running"))


async def test_a_tool_can_run_a_program_and_use_the_backend_from_inside_a_program(backend):
    registry, events = ToolRegistry(), []

    @registry.tool
    async def nested(ctx: ToolContext, depth: int) -> str:
        code = f"return await tools.nested(depth={depth - 1})" if depth else "return await tools.blocking()"
        return (await ctx.run_code(code)).value

    @registry.tool
    def blocking(ctx: ToolContext) -> str:
        return ctx.agent.name + ctx.wait(ctx.backend.subprocess.run(["printf", " here"])).stdout.text

    async with Session(backend, registry, on_event=events.append) as session:
        result = await session.run_code(
            "return await tools.nested(depth=1)", agent=registry.scope("ann"), call_id="top"
        )
    assert result.value == "ann here"
    starts = events[: len(events) // 2]
    assert [event.parent_id for event in starts] == [None, *(event.call_id for event in starts[:-1])]
    assert {(event.root_id, event.agent) for event in events} == {("top", "ann")}


@pytest.mark.parametrize("value", [None, {}, {"text": 1, "offset": 1}, {"text": "a", "offset": "1"}])
async def test_a_malformed_read_from_the_host_is_an_error(backend, monkeypatch, value):
    async with Session(backend) as session:
        monkeypatch.setattr(backend.link, "call", lambda *_, **__: asyncio.sleep(0, value))
        assert (await session.call("read", {"file_path": "a"})).error.code == "INVALID_TOOL_OUTPUT"
