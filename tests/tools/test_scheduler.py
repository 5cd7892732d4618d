"""The order in which a program's calls start, overlap and commit."""

import asyncio
import gc
import random
import tracemalloc

import pytest

from ptc_ssh import Ask, Deny, Image, Output, Replace, Text, ToolError, ToolRegistry
from ptc_ssh.tools.host_tool import HostTool
from tests.support.fake_program import FakeCall, FakeProgram, add_tool, offline_session, settle


class Gates:
    """Tools `safe`, `alone` and the built-in `remote`, whose calls each wait until the test opens their gate."""

    def __init__(self, **config):
        self.registry, self.events, self.started = ToolRegistry(builtins=False), [], []
        self._gates = {}
        add_tool(self.registry, "safe", self._body, parallel=True)
        add_tool(self.registry, "alone", self._body)
        self.registry.add(HostTool(name="remote", op="x", parallel=True, input_schema={"properties": {"n": {}}}))
        session = offline_session(self.registry, config, on_event=self.events.append)
        session.backend.link.call = lambda op, params, **_: self._pass(params)
        self.program = FakeProgram(session, self._pass)

    def gate(self, key):
        return self._gates.setdefault(key, asyncio.Event())

    async def open(self, *keys):
        for key in keys:
            self.gate(key).set()
        await settle()

    async def submit(self, *names):
        answers = [self.program.call(name, n=n) for n, name in enumerate(names)]
        await settle()
        return answers

    async def _pass(self, args):
        self.started.append(args["n"])
        await self.gate(args["n"]).wait()
        return args["n"]

    async def _body(self, args, ctx):
        await self._pass(args)
        ctx.add_context(f"note {args['n']}")
        return args["n"]


async def test_safe_calls_overlap_up_to_the_limit_and_commit_in_order():
    rig = Gates(max_parallel_sub_calls=2)
    answers = await rig.submit("safe", "safe", "safe")
    assert rig.started == [0, 1]
    await rig.open(1, 2)
    assert rig.started == [0, 1, 2]
    assert not rig.program.answered
    await rig.open(0)
    assert [answer.result() for answer in answers] == [("value", n) for n in range(3)]
    assert [block.text for block in rig.program.run.contexts] == ["note 0", "note 1", "note 2"]


async def test_an_exclusive_call_holds_the_barrier_through_its_post_execute():
    async def review(ctx, result):
        await rig.gate("post").wait()

    rig = Gates()
    rig.registry.post_execute(review, tools=["alone"])
    await rig.submit("safe", "alone", "safe")
    for key, started in ((2, [0]), (0, [0, 1]), (1, [0, 1]), ("post", [0, 1, 2])):
        await rig.open(key)
        assert rig.started == started


async def test_a_slow_pre_execute_hook_delays_the_next_start():
    async def slow(ctx):
        if ctx.arguments["n"] == 0:
            await rig.gate("pre").wait()

    rig = Gates()
    rig.registry.pre_execute(slow)
    await rig.submit("safe", "safe")
    assert (rig.started, len(rig.events)) == ([], 1)
    await rig.open("pre", 0, 1)
    assert rig.started == [0, 1]


@pytest.mark.parametrize(
    ("classify", "overlaps"), [(lambda args: True, True), (lambda args: 1, False), (lambda args: args["x"], False)]
)
async def test_only_a_classifier_that_says_true_makes_a_call_parallel(classify, overlaps):
    rig = Gates()
    add_tool(rig.registry, "depends", rig._body, parallel=classify)
    await rig.submit("depends", "depends")
    assert rig.started == [0, 1][: 1 + overlaps]
    await rig.open(0, 1)


async def test_a_call_is_looked_up_when_it_starts():
    rig = Gates()
    answers = await rig.submit("alone", "safe")
    rig.registry.remove("safe")
    await rig.open(0)
    assert answers[1].result() == ("error", "There is no tool named 'safe'.")


async def test_a_result_is_direct_only_while_it_can_overtake_nothing():
    rig = Gates()
    answers = await rig.submit("remote", "remote", "safe", "remote")
    await rig.open(0, 1, 2, 3)
    assert [answer.result()[0] for answer in answers] == ["direct", "direct", "value", "value"]
    assert (await rig.program.call("remote", n=0))[0] == "direct"
    with rig.registry.post_execute(lambda ctx, result: None, tools=["safe"]):
        assert (await rig.program.call("remote", n=0))[0] == "direct"
    rig.registry.post_execute(lambda ctx, result: Replace(value="changed"))
    assert await rig.program.call("remote", n=0) == ("value", "changed")


async def test_finished_calls_cannot_pile_up_behind_a_slow_one():
    rig = Gates()
    await rig.open(1)
    for n in (0, *[1] * 400):
        rig.program.call("remote", n=n)
        await asyncio.sleep(0)
    await settle()
    assert len(rig.started) < 300
    await rig.open(0)
    await settle()
    assert len(rig.started) == 401


async def test_at_the_end_started_calls_settle_and_queued_ones_leave_no_trace():
    rig = Gates()
    await rig.submit("safe", "alone")
    await rig.program.dispatcher.aclose()
    rig.program.call("safe", n=2)
    await settle()
    assert [(event.type, event.call_id, event.data.get("code")) for event in rig.events] == [
        ("tool/ptc-dispatch-start", "run:ptc:1", None),
        ("tool/ptc-dispatch", "run:ptc:1", "ABORTED"),
    ]
    assert not rig.program.answered


async def test_images_are_deferred_unless_a_hook_removes_them_and_their_number_is_bounded():
    registry, image = ToolRegistry(builtins=False), Image(b"png", "image/png")
    add_tool(registry, "shot", lambda args, ctx: Output(1, image))
    add_tool(registry, "chart", lambda args, ctx: 1, render=lambda args, value: ["chart", image])
    program = FakeProgram(offline_session(registry))
    with registry.post_execute(lambda ctx, result: Replace(content="none")):
        await program.call("shot")
    await program.call("chart")
    assert program.run.contexts == [Text("chart"), image]
    for _ in range(24):
        await program.call("shot")
    await program.dispatcher.aclose()
    assert program.run.contexts.count(image) == 20
    assert "5 more were left out" in program.run.contexts[-1].text


async def test_memory_does_not_grow_with_the_number_of_calls():
    async def noop(args, ctx):
        return args

    async def used_after(calls):
        for n in range(calls):
            await program.call("noop", text=f"{n:100}")
            program.answered.clear()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    registry = ToolRegistry(builtins=False)
    add_tool(registry, "noop", noop)
    program = FakeProgram(offline_session(registry, on_event=id))
    tracemalloc.start()
    try:
        before = await used_after(100)
        assert await used_after(2000) - before < 16_000
    finally:
        tracemalloc.stop()
    assert "2100 in all (noop 2100). The last 20:\n2081. noop" in program.dispatcher.describe_calls()


@pytest.mark.parametrize("seed", range(4))
async def test_random_mixes_keep_the_invariants(seed):
    for case in range(100):
        await check_random_mix(random.Random(f"{seed}/{case}"))


async def check_random_mix(rng):
    limit, total = rng.randint(1, 5), rng.randint(1, 30)
    names = rng.choices(["safe", "alone", "remote", "missing"], [5, 2, 4, 0.3], k=total)
    fates = rng.choices(["ok", "fails", "denied", "approved", "rejected", "blocked"], [8, 1, 1, 1, 1, 1], k=total)
    has_pre, has_post, ends_early = (rng.random() < 0.5 for _ in range(3))
    registry, begun, committed, ran, running, answers = ToolRegistry(builtins=False), [], [], [], set(), []
    broken = []  # The pipeline would swallow a failed assertion.

    def require(condition, rule):
        if not condition:
            broken.append(rule)

    async def pause():
        for _ in range(rng.choice([0, 0, 1, 3, 12])):
            await asyncio.sleep(0)

    async def body(args, ctx=None):
        n = args["n"]
        ran.append(n)
        running.add(n)
        require(len(running) <= limit, "no more than the limit run")
        if answers[n].done():
            earlier = (m for m in range(n) if m not in committed)
            require(all(answers[m].done() for m in earlier), "a direct result overtakes no other")
        try:
            await pause()
        finally:
            running.remove(n)
        if fates[n] == "fails":
            raise ToolError("failed")
        return n

    async def pre(ctx):
        await pause()
        return {"denied": Deny("no"), "approved": Ask(), "rejected": Ask()}.get(fates[ctx.arguments["n"]])

    async def approve(request):
        await pause()
        return fates[request.arguments["n"]] == "approved"

    async def post(ctx, result):
        await pause()
        return Deny("no") if fates[ctx.arguments["n"]] == "blocked" else None

    def observe(event):
        if event.type == "tool/ptc-dispatch-start":
            begun.append(event.data["arguments"]["n"])
            active = [names[n] for n in begun if n not in committed]
            require("alone" not in active or len(active) == 1, "an exclusive call is alone until it commits")
        elif event.type == "tool/ptc-dispatch":
            committed.append(event.data["arguments"]["n"])

    add_tool(registry, "safe", body, parallel=True)
    add_tool(registry, "alone", body)
    registry.add(HostTool(name="remote", op="x", parallel=True, input_schema={"properties": {"n": {}}}))
    if has_pre:
        registry.pre_execute(pre)
    if has_post:
        registry.post_execute(post)
    session = offline_session(registry, {"max_parallel_sub_calls": limit}, approver=approve, on_event=observe)
    session.backend.link.call = lambda op, params, **_: body(params)
    program, tasks = FakeProgram(session, body), asyncio.all_tasks()
    for n, name in enumerate(names):
        call = FakeCall(program, name, {"n": n})
        answers.append(call.answer)  # first, since the body may run inside `submit`
        program.dispatcher.submit(call)
        if rng.random() < 0.3:
            await pause()
    await (pause() if ends_early else asyncio.wait_for(asyncio.gather(*answers), 10))
    ran_before_the_end = len(ran)
    await program.dispatcher.aclose()

    assert not broken
    assert begun == committed == list(range(len(begun) if ends_early else total))
    assert ran == sorted(set(ran))
    assert len(ran) == ran_before_the_end
    assert not running
    assert asyncio.all_tasks() == tasks
    relayed = [call.args["n"] for call in program.answered]
    assert relayed == sorted(relayed)
    for n, answer in enumerate(answers):
        refused = names[n] == "missing" or (has_pre and fates[n] in ("denied", "rejected"))
        assert not (refused and n in ran)
        if answer.done() and answer.result()[0] == "direct":
            assert not has_post
        elif answer.done():
            fails = refused or fates[n] == "fails" or (has_post and fates[n] == "blocked")
            assert answer.result()[0] == "error" if fails else answer.result() == ("value", n)
