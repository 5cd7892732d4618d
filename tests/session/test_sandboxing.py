"""Which sandbox a program gets, and how one call asks for a wider one."""

import socket

import pytest

from ptc_ssh import SandboxPolicy, Session, ToolRegistry
from tests.support.fake_program import offline_session

WIDER = {"sandbox_permissions": "workspace-write", "justification": "To save the report."}


def run(session, code, **arguments):
    return session.call("run_code", {"code": code, "description": "A test", **arguments})


def recording(answer, asked):
    async def approve(request):
        asked.append(request)
        return answer

    return approve


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ({"sandbox_permissions": "danger-full-access"}, "SANDBOX_ESCALATION_INVALID_ARGUMENT"),
        ({"justification": "Because."}, "SANDBOX_ESCALATION_INVALID_ARGUMENT"),
        ({**WIDER, "justification": " "}, "INVALID_ARGS"),
        ({**WIDER, "sandbox_permissions": "read-only"}, "INVALID_ARGS"),
    ],
)
async def test_a_malformed_request_asks_nobody(arguments, code):
    asked = []
    session = offline_session(config={"sandbox": "read-only"}, approver=recording(True, asked))
    assert (await run(session, "return 1", **arguments)).error.code == code
    assert (await session.call("bash", {"command": "true", **arguments})).error.code == code
    assert not asked


@pytest.mark.parametrize(
    ("approver", "code"),
    [(None, "UNAVAILABLE"), (lambda request: False, "REJECTED"), (lambda request: 1 / 0, "UNAVAILABLE")],
)
async def test_without_a_grant_no_program_starts(approver, code):
    session = offline_session(config={"sandbox": "read-only"}, approver=approver)
    assert (await run(session, "return 1", **WIDER)).error.code == f"SANDBOX_ESCALATION_{code}"


@pytest.mark.both_sandboxes
async def test_a_grant_covers_one_program_and_not_its_tools(connect, workspace):
    asked = []
    async with Session(await connect(sandbox="read-only"), approver=recording(True, asked)) as session:
        denied = await run(session, 'print("before")\nopen("a", "w").close()')
        assert all(part in denied.text for part in ("before", "read-only sandbox denied", "sandbox_permissions"))
        assert (denied.text.count("Output:\nbefore\n"), asked) == (1, [])

        code = f"""
open("a", "w").close()
plain = await tools.bash(command="touch b")
await tools.bash(command="touch c", **{WIDER})
await tools.write(file_path="d", content="", **{WIDER})
return plain["sandbox"]["denied"]
"""
        granted = await run(session, code, **WIDER)
        assert (granted.value["result"], granted.value["sandbox"]["mode"]) == (True, "workspace-write")
        assert [(request.name, request.sandbox) for request in asked] == [
            (name, "workspace-write") for name in ("run_code", "bash", "write")
        ]
        assert "To save the report." in asked[0].reason
        assert asked[0].arguments["code"] == code
        assert (await run(session, 'open("e", "w").close()')).is_error
    assert sorted(path.name for path in workspace.iterdir()) == ["a", "c", "d"]


async def test_programs_can_be_held_tighter_than_tools(backend, workspace):
    registry, asked = ToolRegistry(), []
    reviewer = registry.scope("reviewer")
    reviewer.restrict(deny=["bash", "write", "edit"])
    write = 'open("own", "w").close()'
    async with Session(backend, registry, program_sandbox="read-only") as session:
        result = await session.run_code(f'await tools.bash(command="touch by-tool")\n{write}')
        assert (result.sandbox.mode, result.sandbox.denied) == ("read-only", True)
    async with Session(backend, registry, approver=recording(False, asked)) as session:
        assert (await session.run_code(write, agent=reviewer)).sandbox.denied
        assert [path.name for path in workspace.iterdir()] == ["by-tool"]
        assert not (await run(session, write, **WIDER)).is_error
        assert not asked


async def test_a_program_without_network_still_reaches_a_callers_own_tools(connect):
    own, secret = ToolRegistry(builtins=False), "kept-here"
    own.tool(name="length")(lambda: len(secret))
    async with Session(await connect(sandbox={"network": False})) as session:
        result = await session.run_code('return [await tools.length(), hasattr(tools, "bash")]', agent=own)
    assert (result.value, result.sandbox.mode) == ([9, False], "read-only")


async def test_a_mode_for_one_run_keeps_the_sessions_other_restrictions(backend):
    async with Session(backend, program_sandbox={"network": False}) as session:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            code = f"import socket; socket.create_connection({listener.getsockname()})"
            result = await session.run_code(code, sandbox="read-only")
    assert (result.sandbox.mode, result.error.kind) == ("read-only", "exception")


def test_program_sandbox_never_undoes_a_restriction_of_the_tools():
    def policy(tools, programs, agent=None):
        session = offline_session(config={"sandbox": tools, "program_sandbox": programs})
        return session.program_policy(agent or session.registry)

    strict = {"network": False, "hide": ["/a"], "backend": "landlock"}
    assert policy(strict, "read-only") == SandboxPolicy(mode="read-only", **strict)
    assert policy(strict, {"network": True, "hide": ["/b"]}) == SandboxPolicy(**strict | {"hide": ["/a", "/b"]})
    assert policy("read-only", "workspace-write").mode == "read-only"
    without_writers = ToolRegistry(builtins=False)
    assert policy("workspace-write", "workspace-write", without_writers).mode == "workspace-write"
    assert policy("workspace-write", {"network": False}, without_writers).mode == "read-only"
