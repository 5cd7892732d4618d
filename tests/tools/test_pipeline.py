"""Hooks, approval, guards and cancellation, for a model's direct calls."""

import asyncio
import dataclasses
import threading

import anyio
import pytest

from ptc_ssh import Ask, Cancellation, Deny, Replace, ToolError, ToolRegistry
from ptc_ssh.errors import ClosedError
from ptc_ssh.tools.threads import outlast
from tests.support.fake_program import add_tool, offline_session, settle


@pytest.fixture
def trace():
    return []


@pytest.fixture
def registry(trace):
    async def echo(args, ctx):
        trace.append("body")
        ctx.add_context("from the tool")
        return args["n"]

    registry, number = ToolRegistry(builtins=False), {"type": "integer"}
    add_tool(registry, "echo", echo, input_schema={"properties": {"n": number}}, output_schema=number)
    return registry


async def test_the_stages_run_in_order_and_none_can_change_the_arguments(registry, trace):
    def stage(name, answer=None):
        def hook(subject, *_):
            trace.append(name)
            assert subject.arguments == {"n": 1}
            subject.arguments["n"] = 2
            return answer

        return hook

    agent = registry.scope("agent")
    agent.guard(stage("inner guard"))
    agent.post_execute(stage("post"))
    registry.guard(stage("outer guard"))
    registry.pre_execute(stage("pre", Ask("Sure?")))
    result = await offline_session(agent, approver=stage("approver", True)).call("echo", {"n": 1})
    assert result.value == 1
    assert trace == ["pre", "approver", "outer guard", "inner guard", "body", "post"]


async def test_the_caller_cannot_change_arguments_that_were_approved(registry):
    arguments = {"n": 1}
    registry.pre_execute(lambda ctx: arguments.update(n=2))
    assert (await offline_session(registry).call("echo", arguments)).value == 1


async def test_a_denial_beats_a_question_and_post_execute_hears_of_it(registry, trace):
    registry.pre_execute(lambda ctx: Ask())
    registry.pre_execute(lambda ctx: Deny("not on Fridays"))
    registry.post_execute(lambda ctx, result: trace.append(result.error.code))
    result = await offline_session(registry, approver=trace.append).call("echo", {"n": 1})
    assert result.text == "Error: echo was denied: not on Fridays"
    assert trace == ["DENIED"]


async def async_guard(ctx):
    return None


@pytest.mark.parametrize(
    ("stage", "hook"),
    [("pre_execute", lambda ctx: 1 / 0), ("pre_execute", lambda ctx: False), ("guard", async_guard), ("guard", bool)],
)
async def test_a_broken_hook_fails_the_call_and_skips_post_execute(registry, trace, stage, hook):
    getattr(registry, stage)(hook)
    registry.post_execute(lambda ctx, result: trace.append("post"))
    assert (await offline_session(registry).call("echo", {"n": 1})).error.code == "TOOL_ERROR"
    assert not trace


@pytest.mark.parametrize(
    ("approver", "code", "advice"),
    [
        (None, "APPROVAL_UNAVAILABLE", "nobody to ask"),
        (lambda request: False, "APPROVAL_REJECTED", "the user said no"),
        (lambda request: "no", "APPROVAL_REJECTED", "the user said no"),
        (lambda request: 1 / 0, "APPROVAL_UNAVAILABLE", "asking for it failed"),
    ],
)
async def test_only_a_clear_yes_approves(registry, trace, approver, code, advice):
    registry.pre_execute(lambda ctx: Ask("It costs money"))
    result = await offline_session(registry, approver=approver).call("echo", {"n": 1})
    assert (result.error.code, trace) == (code, [])
    assert advice in result.text
    assert "It costs money" in result.text


async def test_a_calls_own_approver_answers_but_cannot_overrule_what_changed_meanwhile(registry, trace):
    registry.pre_execute(lambda ctx: Ask())
    session = offline_session(registry, approver=lambda request: False)
    assert (await session.call("echo", {"n": 1}, approver=lambda request: True)).value == 1
    for change, code in (
        (lambda: registry.guard(lambda ctx: "no"), "DENIED"),
        (lambda: registry.remove("echo"), "UNKNOWN_TOOL"),
    ):

        async def approve(request, change=change):
            change()
            return True

        assert (await session.call("echo", {"n": 1}, approver=approve)).error.code == code
    assert trace == ["body"]


@pytest.mark.parametrize(
    ("decision", "value", "code", "text"),
    [
        (None, 1, None, "1\nfrom the tool\nfrom the hook"),
        (Replace(value=2), 2, None, "2\nfrom the tool\nfrom the hook"),
        (Replace(content="one"), 1, None, "one\nfrom the tool\nfrom the hook"),
        (Deny("secret"), None, "BLOCKED", "Error: The result of echo was withheld: secret\nfrom the hook"),
        (Replace(value="x"), None, "INVALID_TOOL_OUTPUT", None),
        ("redacted", None, "TOOL_ERROR", None),
    ],
)
async def test_post_execute_decisions(registry, decision, value, code, text):
    async def hook(ctx, result):
        ctx.add_context("from the hook")
        return decision

    registry.post_execute(hook)
    result = await offline_session(registry).call("echo", {"n": 1})
    assert (result.value, result.error and result.error.code) == (value, code)
    assert text in (None, result.text)


async def test_a_hook_cannot_change_a_value_behind_its_schema(registry):
    add_tool(registry, "items", lambda args, ctx: [1])
    registry.post_execute(lambda ctx, result: result.value.append({2}))
    assert (await offline_session(registry).call("items")).value == [1]


async def test_a_failure_can_be_reworded_but_not_given_a_value(registry):
    def fail(args, ctx):
        raise ToolError("token hunter2 expired")

    add_tool(registry, "fail", fail)
    session = offline_session(registry)
    with registry.post_execute(lambda ctx, result: Replace(content="token expired"), tools=["fail"]):
        assert "hunter2" not in repr(await session.call("fail"))
        assert (await session.call("echo", {"n": 1})).content[0].text == "1"
    registry.post_execute(lambda ctx, result: Replace(value=1))
    assert (await session.call("fail")).is_error


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({"n": {1}}, "arguments.n is of type set"),
        ('{"n": ', "not valid JSON"),
        ('{"n": NaN}', "is nan"),
        ("[" * 10**5, "JSON"),
    ],
    ids=["set", "cut", "nan", "deep"],
)
async def test_arguments_that_are_not_json_reach_no_hook(registry, trace, arguments, problem):
    registry.pre_execute(trace.append)
    result = await offline_session(registry, on_event=dataclasses.asdict).call("echo", arguments)
    assert (result.error.code, trace) == ("INVALID_ARGS", [])
    assert problem in result.text


async def test_arguments_may_be_json_text_but_must_be_an_object(registry, trace):
    registry.guard(lambda ctx: trace.append(ctx.arguments.get("n")))
    session = offline_session(registry)
    assert (await session.call("echo", '{"n": 3}')).value == 3
    assert "must be an object" in (await session.call("echo", "[3]")).text
    assert trace == [3, "body"]
    for malformed in ("echo", {"name": "echo", "arguments": {}}):
        with pytest.raises(TypeError, match=r"\(name, arguments\)"):
            await session.call_many([malformed])


@pytest.mark.parametrize("how", ["handle", "task", "anyio", "close"])
async def test_cancelling_stops_the_running_call_drops_the_queued_and_waits(registry, trace, how):
    async def hang(args, ctx):
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.01)
            trace.append("cleaned up")

    async def batch():
        with scope:
            return await session.call_many([("hang", {}), ("echo", {"n": 1})], cancellation=handle)

    add_tool(registry, "hang", hang)
    session, handle, scope = offline_session(registry), Cancellation(), anyio.CancelScope()
    task = asyncio.create_task(batch())
    await settle()
    if how == "close":
        await session.aclose()
        assert trace == ["cleaned up"]
        with pytest.raises(ClosedError):
            await session.call("echo")
    else:
        {"handle": handle, "task": task, "anyio": scope}[how].cancel()
    await asyncio.wait([task])
    assert trace == ["cleaned up"]
    assert (task.cancelled(), scope.cancelled_caught) == (how == "task", how == "anyio")
    if how in ("handle", "close"):
        assert [result.error.code for result in task.result()] == ["ABORTED", "ABORTED_BEFORE_DISPATCH"]


async def test_a_handle_that_has_fired_starts_nothing(registry, trace):
    handle = Cancellation()
    handle.cancel()
    result = await offline_session(registry).call("echo", {"n": 1}, cancellation=handle)
    assert (result.error.code, trace) == ("ABORTED_BEFORE_DISPATCH", [])


async def test_a_cancelled_thread_is_told_and_its_real_outcome_awaited(registry):
    handle, loop = Cancellation(), asyncio.get_running_loop()

    def poll(args, ctx):
        loop.call_soon_threadsafe(handle.cancel)
        while not ctx.cancelled:
            threading.Event().wait(0.001)
        return "saw it"

    add_tool(registry, "poll", poll)
    result = await offline_session(registry).call("poll", cancellation=handle)
    assert result.value == "saw it"


async def test_work_that_fails_after_its_waiter_was_cancelled_logs_nothing(caplog):
    failing = asyncio.get_running_loop().create_future()
    waiting = asyncio.create_task(outlast(failing))
    await settle()
    waiting.cancel()
    await settle()
    failing.set_exception(ValueError("late"))
    await asyncio.wait([waiting])
    assert waiting.cancelled() and not caplog.records


async def test_cancelling_a_thread_cancels_what_it_waits_on(registry, trace):
    async def hang():
        handle.cancel()
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.01)
            trace.append("cleaned up")

    handle = Cancellation()
    add_tool(registry, "waits", lambda args, ctx: ctx.wait(hang()))
    result = await offline_session(registry).call("waits", cancellation=handle)
    assert (result.error.code, trace) == ("ABORTED", ["cleaned up"])


async def test_an_exclusive_tool_can_call_another_as_the_same_agent(registry):
    async def outer(args, ctx):
        return (await ctx.call("echo", {"n": 5})).text

    add_tool(registry, "outer", outer)
    limited, events = registry.scope("limited"), []
    limited.restrict(deny=["echo"])
    session = offline_session(registry, on_event=events.append)
    assert (await session.call("outer", call_id="x")).value.startswith("5")
    assert [(event.name, event.parent_id) for event in events[:2]] == [("outer", None), ("echo", "x")]
    assert "no tool named 'echo'" in (await session.call("outer", agent=limited)).value
