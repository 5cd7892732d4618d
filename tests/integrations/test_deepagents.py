import asyncio

import pytest
from deepagents import create_deep_agent
from deepagents.backends import CompositeBackend
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage

from ptc_ssh.integrations.deepagents import PtcSandbox
from tests.support.commands import sleepers
from tests.support.waiting import eventually

pytestmark = pytest.mark.once


class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


@pytest.fixture
def sandbox(backend_fields):
    with PtcSandbox(**backend_fields) as sandbox:
        yield sandbox


def test_an_agent_works_on_the_host(sandbox, workspace):
    calls = [
        ("write_file", {"file_path": f"{workspace}/a.txt", "content": "hello"}),
        ("execute", {"command": "tr a-z A-Z < a.txt"}),
        ("execute", {"command": "seq 100000"}),
    ]
    turns = [AIMessage("", tool_calls=[{"name": n, "args": a, "id": f"c{i}"}]) for i, (n, a) in enumerate(calls)]
    backend = CompositeBackend(sandbox, routes={}, artifacts_root=f"{workspace}/.deepagents")
    agent = create_deep_agent(Scripted(messages=iter([*turns, AIMessage("done")])), backend=backend)
    messages = agent.invoke({"messages": [{"role": "user", "content": "go"}]})["messages"]
    assert "HELLO" in messages[4].text
    [saved] = (workspace / ".deepagents/large_tool_results").iterdir()
    assert "\n50000\n" in saved.read_text()


def test_failures_are_values(sandbox, workspace, host):
    done = sandbox.execute("printf out; printf err >&2; exit 3")
    assert (done.output, done.exit_code) == ("out\nerr", 3)
    late = sandbox.execute("echo early; sleep 60", timeout=1)
    assert (late.output, late.exit_code) == ("early\n[timed out after 1 s]", 124)
    assert "NUL" in sandbox.execute("echo \0").output
    assert sandbox.execute(f"wc -c <<'END'\n{'é' * 200_000}\nEND").output == "400001\n"

    outside = f"{host.home}/outside"
    assert "writable" in sandbox.execute(f"touch {outside}").output
    assert sandbox.write(outside, "x").error and sandbox.upload_files([(outside, b"")])[0].error == "permission_denied"
    assert "workspace" in sandbox.delete(str(workspace)).error and workspace.exists()

    path = f"{workspace}/twice"
    assert [each.error for each in sandbox.upload_files([(path, b"1" * 99999), (path, b"2")])] == [None, None]
    assert sandbox.download_files([path])[0].content == b"2"
    assert sandbox.delete(path).path == path and "not found" in sandbox.delete(path).error


async def test_cancelling_ends_the_command_and_a_closed_sandbox_connects_again(sandbox):
    command = asyncio.create_task(sandbox.aexecute("sleep 7301"))
    await eventually(lambda: sleepers("7301"))
    command.cancel()
    await asyncio.wait([command])
    assert not sleepers("7301")
    sandbox.close()
    assert (await sandbox.aexecute("echo again")).output == "again\n"
