import asyncio
import contextvars
import shutil

import psutil
import pytest
from pydantic import BaseModel
from pydantic_ai import Agent, BinaryContent, ModelRetry, RunContext, UsageLimitExceeded, UsageLimits
from pydantic_ai.capabilities import HandleDeferredToolCalls, Hooks
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturn, ToolReturnPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.tools import DeferredToolResults
from pydantic_ai.workspaces import (
    Workspace,
    WorkspaceOutputLimitError,
    WorkspaceRef,
    WorkspaceTimeoutError,
    WorkspaceUnavailableError,
)

from ptc_ssh.integrations.connection import Connection
from ptc_ssh.integrations.pydantic_ai import PtcCodeMode, PtcWorkspace, PtcWorkspaceBackend
from tests.support.commands import sleepers
from tests.support.waiting import eventually

pytestmark = pytest.mark.once


class Script(FunctionModel):
    """A model that makes these calls in turn. Text stands for a program."""

    def __init__(self, *calls):
        super().__init__(self.respond)
        self.calls = [("run_code", {"code": c, "description": "Go"}) if isinstance(c, str) else c for c in calls]

    @classmethod
    def supported_native_tools(cls):
        return frozenset()

    def respond(self, messages, info):
        self.offered = {tool.name: tool for tool in info.function_tools}
        self.results = [part for message in messages for part in message.parts if isinstance(part, ToolReturnPart)]
        done = len(self.results)
        return ModelResponse([ToolCallPart(*self.calls[done]) if done < len(self.calls) else TextPart("done")])

    @property
    def seen(self):
        return [part.content for part in self.results]


@pytest.fixture
def fields(backend_fields):
    yield backend_fields
    Connection(**backend_fields).close()


class Owner(BaseModel):
    team: str
    size: int


def test_runs_on_different_loops_share_one_connection(fields, workspace):
    model = Script(("note", {}), "return open('note.txt').read() + await tools.note()")
    agent = Agent(model, capabilities=[PtcWorkspace(**fields), PtcCodeMode(**fields)])

    @agent.tool
    async def note(ctx: RunContext) -> str:
        await ctx.workspace.write_text("note.txt", "in ")
        return (await ctx.workspace.run(["pwd"])).stdout

    helpers = set()
    for _ in range(2):
        asyncio.run(agent.run("go"))
        assert model.seen == [f"{workspace}\n", f"in {workspace}\n"]
        helpers.add(Connection(**fields).backend.link.host.pid)
    assert len(helpers) == 1 and psutil.pid_exists(*helpers)


async def test_a_program_calls_the_agents_tools_as_the_model_would(fields):
    request, hooked, both = contextvars.ContextVar("request"), [], asyncio.Barrier(2)
    loop, hooks = asyncio.get_running_loop(), Hooks()
    model = Script(
        "return [o['team'] for o in await asyncio.gather(tools.owner(size=1), tools.owner(size='2'))]",
        "await tools.owner(size='many')",
        "try:\n    await tools.picky()\nexcept ToolCallError as error:\n    return f'{error.toolName}: {error}'",
        "await tools.chart()",
        ("run_code", {"code": "return 1"}),
    )
    agent = Agent(model, deps_type=str, capabilities=[hooks, PtcCodeMode(**fields, mode="ptc")])

    @hooks.on.before_tool_execute
    async def record(ctx, *, call, tool_def, args):
        hooked.append(call.tool_name)
        return args

    @agent.tool
    async def owner(ctx: RunContext[str], size: int) -> Owner:
        """Who owns it."""
        assert asyncio.get_running_loop() is loop
        await both.wait()
        return Owner(team=f"{ctx.deps} {request.get()} {size + 1}", size=size)

    @agent.tool_plain
    def picky() -> str:
        raise ModelRetry("ask nicely")

    @agent.tool_plain
    def chart() -> ToolReturn:
        return ToolReturn("drawn", content=["the chart", BinaryContent(b"png", media_type="image/png")])

    request.set("r1")
    await agent.run("go", deps="core")
    teams, invalid, retry, image, incomplete = model.seen
    assert "core r1 2" in teams and "core r1 3" in teams and hooked[:3] == ["run_code", "owner", "owner"]
    assert "Bad arguments for owner: size: " in invalid and model.results[1].outcome == "failed"
    assert retry == "picky: ask nicely"
    assert "the chart" in image[0] and image[1].data == b"png"
    assert "description" in incomplete
    assert list(model.offered) == ["run_code"]
    assert all(words in model.offered["run_code"].description for words in ("Who owns it.", "team: str", "size: int"))


@pytest.mark.parametrize("handled", [True, False])
async def test_approvals_apply_inside_a_program_and_to_a_wider_sandbox(backend, handled):
    async def decide(ctx, requests):
        return DeferredToolResults(approvals={c.tool_call_id: c.args != {"to": "prod"} for c in requests.approvals})

    wider = {"sandbox_permissions": "danger-full-access", "justification": "why not", "description": "Go"}
    model = Script(
        "return await tools.deploy(to='test')",
        "return await tools.deploy(to='prod')",
        ("run_code", {"code": "import os\nreturn os.access(os.path.expanduser('~'), os.W_OK)", **wider}),
    )
    agent, deployed = (
        Agent(model, capabilities=[PtcCodeMode(backend), *[HandleDeferredToolCalls(decide)] * handled]),
        [],
    )

    @agent.tool_plain(requires_approval=True)
    def deploy(to: str) -> str:
        deployed.append(to)
        return "ok"

    await agent.run("go")
    assert deployed == ["test"] * handled and "deploy did not run" in model.seen[1]
    assert model.seen[2] == "true" if handled else "run_code did not run" in model.seen[2]


async def test_what_would_end_a_run_ends_it_from_a_program_too(backend, workspace):
    program = "for _ in range(9):\n    try:\n        await tools.step()\n    except ToolCallError:\n        pass"
    agent, steps = Agent(Script(program), capabilities=[PtcCodeMode(backend)]), []

    @agent.tool_plain
    def step() -> None:
        steps.append(1)
        if len(steps) > 3:
            raise KeyError("a bug")

    with pytest.raises(UsageLimitExceeded):
        await agent.run("go", usage_limits=UsageLimits(tool_calls_limit=4))
    assert len(steps) == 3
    with pytest.raises(KeyError, match="a bug"):
        await agent.run("go")
    assert len(steps) == 4


async def test_programs_get_only_the_chosen_tools_and_the_workspaces_rights(backend, workspace):
    model = Script("open('a', 'w')\nreturn hasattr(tools, 'hidden'), hasattr(tools, 'bash')")
    for read_only in (True, False):
        capabilities = [PtcWorkspace(backend, read_only=read_only), PtcCodeMode(backend, tools=[])]
        agent = Agent(model, capabilities=capabilities)
        agent.tool_plain(name="hidden")(lambda: 1)
        await agent.run("go")
        assert (workspace / "a").exists() != read_only
    assert "true" not in model.seen[0] and set(model.offered) == {"hidden", "run_code"}


async def test_a_tool_that_leaves_the_models_list_stays_callable(backend):
    model = Script(("search_tools", {"queries": ["weather"]}), "return await tools.weather()")
    agent = Agent(model, capabilities=[PtcCodeMode(backend, mode="ptc")])
    agent.tool_plain(name="weather", defer_loading=True)(lambda: "sunny")
    await agent.run("go")
    assert model.seen[1] == "sunny" and set(model.offered) == {"search_tools", "run_code"}


async def test_cancelling_a_run_ends_its_program(fields):
    agent = Agent(Script("import subprocess\nsubprocess.run(['sleep', '7201'])"), capabilities=[PtcCodeMode(**fields)])
    run = asyncio.create_task(agent.run("go"))
    await eventually(lambda: sleepers("7201"))
    run.cancel()
    await asyncio.wait([run])
    assert run.cancelled() and not sleepers("7201")


async def test_a_commands_failures_carry_its_output(connect):
    workspace = Workspace(PtcWorkspaceBackend(await connect(max_run_bytes=1000)))
    with pytest.raises(WorkspaceTimeoutError) as late:
        await workspace.run("echo early; sleep 60", shell=True, timeout=0.5)
    assert late.value.stdout == "early\n"
    with pytest.raises(WorkspaceOutputLimitError, match="max_run_bytes") as long:
        await workspace.run(["seq", "5000"])
    assert long.value.stdout.startswith("1\n2\n")
    assert (await workspace.run("kill -9 $$", shell=True)).exit_code == 137


async def test_each_operation_is_one_request(backend, monkeypatch):
    workspace, opened, open_ = Workspace(PtcWorkspaceBackend(backend)), [], backend.link.open
    await workspace.working_dir()
    monkeypatch.setattr(backend.link, "open", lambda op, *args, **kw: opened.append(op) or open_(op, *args, **kw))
    await workspace.write_bytes("a/b", b"x")
    await workspace.read_bytes("a/b")
    await workspace.run(["true"])
    await workspace.list_dir("a")
    assert not await workspace.exists("c")
    assert len(opened) == 5


async def test_a_lost_workspace_is_never_made_again(backend, host, workspace):
    files = Workspace(PtcWorkspaceBackend(backend))
    await files.working_dir()
    shutil.rmtree(workspace)
    for operation in (files.write_bytes("a", b"x"), files.make_dir("."), files.exists("a"), files.run(["true"])):
        with pytest.raises(WorkspaceUnavailableError, match="no longer exists"):
            await operation
    assert not workspace.exists()


async def test_a_ref_cannot_lead_elsewhere(fields):
    elsewhere = WorkspaceRef(provider="ptc-ssh", id="other:/srv")
    assert PtcWorkspace(**fields).get_workspace(None, ref=elsewhere) is None
    with pytest.raises(ValueError, match="is not this workspace"):
        PtcWorkspaceBackend(ref=elsewhere, **fields)
    absent = PtcWorkspaceBackend(**fields | {"workspace": "/no/such/folder"})
    with pytest.raises(WorkspaceUnavailableError, match="/no/such/folder"):
        await absent.working_dir()
    await absent.aclose()
