import asyncio
import base64
import json
import os
import re
import socket
import subprocess
from pathlib import Path

import mcp_types as types
import pytest

from tests.integrations.mcp_client import VERSIONS, bare_client, both_eras, client_of, each_era, refusal, say, text_of
from tests.support.commands import sleepers
from tests.support.network import nothing_runs_on
from tests.support.waiting import eventually

pytestmark = pytest.mark.once

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
LOCAL_TOOLS = '''
import ptc_ssh

registry = ptc_ssh.ToolRegistry()
print("noise while loading")

@registry.tool
def deploy(name: str) -> dict[str, str]:
    """Deploy something."""
    print("noise while running")
    return {"deployed": name}
'''


@pytest.fixture
def local_tools(tmp_path):
    (tmp_path / "tools.py").write_text(LOCAL_TOOLS)
    return "--tools", tmp_path / "tools.py"


class User:
    """Answers the server's questions from a list."""

    def __init__(self):
        self.answers, self.questions = [], []

    async def __call__(self, context, params):
        self.questions.append(params.message)
        answer = self.answers.pop(0)
        if isinstance(answer, str):
            return types.ElicitResult(action=answer)
        return types.ElicitResult(action="accept", content={"approve": answer})


@both_eras
async def test_a_client_works_on_the_host(cli, workspace, era, local_tools):
    (workspace / "dot.png").write_bytes(base64.b64decode(PNG))
    (workspace / os.fsdecode(b"caf\xe9.txt")).write_text("x")
    user = User()
    arguments = *local_tools, "--ask", "deploy", "--patience-ms", 700
    async with client_of(cli, era, *arguments, elicitation_callback=user) as client:
        assert client.protocol_version == VERSIONS[era]
        await lists_tools(client)
        await gives_values_and_images(client, workspace)
        await reports_progress(client)
        await asks_the_user(client, user)
        await hands_back_a_long_command(client, workspace)
        await hands_back_a_long_program(client, workspace)


async def lists_tools(client):
    tools = {tool.name: tool for tool in (await client.list_tools()).tools}
    assert {"bash", "read", "run_code", "deploy"} <= tools.keys()
    assert tools["read"].annotations.read_only_hint and not tools["bash"].annotations.read_only_hint
    assert tools["bash"].output_schema["type"] == "object"
    assert "async def deploy(" in tools["run_code"].description
    arguments = {name for tool in tools.values() for name in tool.input_schema["properties"]}
    assert not [name for name in arguments if re.search("passw|passphrase|secret|token|key", name, re.I)]


async def gives_values_and_images(client, workspace):
    done = await client.call_tool("bash", {"command": r"pwd; printf '\377\0' >&2; exit 3"})
    assert not done.is_error and done.structured_content["exitCode"] == 3
    assert done.structured_content["stdout"]["text"] == f"{workspace}\n"
    assert done.structured_content["stderr"]["text"] == "\ufffd\0"
    [name] = (await client.call_tool("glob", {"pattern": "caf*"})).structured_content["paths"]
    assert name.endswith(r"caf\xe9.txt") and "x" in await say(client, "read", file_path=name)
    image = await client.call_tool("read_image", {"file_path": "dot.png"})
    assert [(block.mime_type, block.data) for block in image.content if block.type == "image"] == [("image/png", PNG)]
    assert "command" in await refusal(client, "bash")
    assert "bash" in await refusal(client, "bsah", command="true")
    assert "ZeroDivisionError" in await refusal(client, "run_code", code="1 / 0", description="Fail")


async def reports_progress(client):
    messages = []

    async def note(progress, total, message):
        messages.append(message)

    program = {"code": "print('compiling')\nawait asyncio.sleep(0.2)", "description": "Build"}
    await client.call_tool("run_code", program, progress_callback=note)
    assert "compiling" in messages


async def finish(client, text):
    """On a busy machine any program may outlast the short patience."""
    while found := re.search(r'resume: "(run-\d+)"', text):
        text = await say(client, "run_code", resume=found[1])
    return text


async def asks_the_user(client, user):
    user.answers += [True, False, "decline", "cancel"]
    assert (await client.call_tool("deploy", {"name": "api"})).structured_content == {"deployed": "api"}
    assert "Allow deploy" in user.questions[0] and "name: api" in user.questions[0]
    for _ in range(3):
        assert "the user said no" in await refusal(client, "deploy", name="api")

    # More questions than a client answers in one request, and the program runs once.
    user.answers += [True] * 11 + [False]
    code = """
open("starts", "a").write("x")
done = 0
try:
    while await tools.deploy(name="web"):
        done += 1
except ToolCallError:
    return f"{done} deployed, {len(open('starts').read())} start"
"""
    text = await finish(client, await say(client, "run_code", code=code, description="Deploy"))
    assert text == "11 deployed, 1 start"

    user.answers.append(True)
    wider = {"sandbox_permissions": "danger-full-access", "justification": "it needs my home"}
    assert "done" in await say(client, "bash", command="touch ~/granted && rm ~/granted && echo done", **wider)
    assert "it needs my home" in user.questions[-1]


async def hands_back_a_long_command(client, workspace):
    started = await client.call_tool("bash", {"command": "echo early; until [ -e go ]; do sleep 0.02; done; echo late"})
    assert "early" in text_of(started) and started.structured_content["kind"] == "background"
    (workspace / "go").touch()
    assert "late" in await say(client, "job_output", job_id=started.structured_content["jobId"], wait=True)

    job = (await client.call_tool("bash", {"command": "sleep 7001"})).structured_content["jobId"]
    await say(client, "job_kill", job_id=job)
    await eventually(lambda: not sleepers("7001"))


async def hands_back_a_long_program(client, workspace):
    code = "import os\nprint('early')\nwhile os.path.exists('go'):\n    await asyncio.sleep(0.02)\nreturn 'late'"
    first, second = await asyncio.gather(*(say(client, "run_code", code=code, description="Wait") for _ in range(2)))
    run = re.search(r"run-\d+", second)[0]
    assert "stopped on request" in await refusal(client, "run_code", resume=run, stop=True)
    assert "No program" in await refusal(client, "run_code", resume=run)
    (workspace / "go").unlink()
    assert await finish(client, first) == "early\nlate"


@pytest.mark.full
@pytest.mark.timeout(300)
async def test_by_default_a_client_that_waits_a_minute_sees_a_longer_command_through(cli):
    async def wait_in(era):
        async with client_of(cli, era, read_timeout_seconds=60) as client:
            started = await client.call_tool("bash", {"command": "echo early; sleep 75; echo late"})
            assert "early" in text_of(started)
            waiting = {"job_id": started.structured_content["jobId"], "wait": True, "timeout_ms": 600_000}
            assert "late" in await say(client, "job_output", **waiting)

    await asyncio.gather(*map(wait_in, VERSIONS))


@each_era
async def test_a_bad_host_hides_nothing_and_a_cancellation_stops_the_command(cli, host, era, local_tools):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        config = host.write_ssh_config(port=silent.getsockname()[1])
        with cli.config.open("a") as file:
            file.write(f'[backends.mute]\nhost = "{host.alias}"\nssh_config = "{config}"\nconnect_timeout_s = 0.5\n')
        async with client_of(cli, era, "-b", "mute", "-b", "test", *local_tools, "--ask", "deploy") as client:
            names = {tool.name for tool in (await client.list_tools()).tools}
            assert {"mute__bash", "test__bash", "test__run_code", "deploy"} <= names and "bash" not in names
            silent.setblocking(False)
            with pytest.raises(BlockingIOError):
                silent.accept()

            good, bad = await asyncio.gather(
                say(client, "test__bash", command="echo fine"), refusal(client, "mute__bash", command="true")
            )
            assert good == "fine" and host.alias in bad
            assert "mute__bash, test__bash" in await refusal(client, "bash", command="true")
            assert "nobody to ask" in await refusal(client, "deploy", name="api")

            code = "import subprocess\nsubprocess.run(['sleep', '7002'])"
            calls = {"test__bash": {"command": "sleep 7002"}, "test__run_code": {"code": code, "description": "Wait"}}
            for name, arguments in calls.items():
                call = asyncio.create_task(client.call_tool(name, arguments))
                await eventually(lambda: sleepers("7002"))
                call.cancel()
                await eventually(lambda: not sleepers("7002"))
            assert await say(client, "test__bash", command="echo still here") == "still here"


@pytest.mark.full
@both_eras
@pytest.mark.parametrize("mode", ["ptc", "native"])
async def test_the_mode_decides_what_is_offered(cli, era, mode):
    async with client_of(cli, era, "--mode", mode, "--deny", "write") as client:
        names = {tool.name for tool in (await client.list_tools()).tools}
        if mode == "ptc":
            assert names == {"run_code"}
            assert "run_code" in await refusal(client, "bash", command="true")
            assert await say(client, "run_code", code="return hasattr(tools, 'write')", description="Look") == "false"
        else:
            assert "bash" in names and not {"run_code", "write"} & names
            await refusal(client, "run_code", code="return 1", description="Try")


@each_era
async def test_a_key_held_by_an_agent_that_the_client_did_not_pass_on(cli, host, era, monkeypatch, tmp_path):
    public = tmp_path / "key.pub"
    public.write_text((host.etc / "client_key.pub").read_text())
    lines = Path(host.ssh_config).read_text().replace(str(host.identity), str(public)).replace("IdentityAgent none", "")
    (tmp_path / "ssh_config").write_text(lines)
    with subprocess.Popen(["ssh-agent", "-D", "-a", tmp_path / "agent"], stdout=subprocess.PIPE) as agent:
        try:
            agent.stdout.readline()
            monkeypatch.setenv("SSH_AUTH_SOCK", str(tmp_path / "agent"))
            subprocess.run(["ssh-add", "-q", host.identity], check=True)
            async with client_of(cli, era, "-F", tmp_path / "ssh_config") as client:
                message = await refusal(client, "bash", command="true")
                assert "SSH_AUTH_SOCK" in message and "IdentityAgent" in message
                (tmp_path / "ssh_config").write_text(f"{lines}\n  IdentityAgent {tmp_path / 'agent'}\n")
                assert await say(client, "bash", command="echo in") == "in"
        finally:
            agent.terminate()


@each_era
async def test_closing_stdin_ends_server_helper_and_command(cli, host, era, local_tools):
    """By hand, since the official client would go on to kill a server that stayed."""
    with bare_client(cli.argv("mcp", *local_tools), era, env=cli.env) as client:
        client.request(2, "bash", command="sleep 7003")
        await eventually(lambda: sleepers("7003"))
        output, _ = client.server.communicate(timeout=30)
    assert client.server.returncode == 0
    assert all(json.loads(line)["jsonrpc"] == "2.0" for line in output.splitlines())
    await nothing_runs_on(host)


@each_era
async def test_a_client_that_is_slow_to_read_gets_whole_messages_and_stalls_no_call(cli, workspace, era):
    text = ("é" * 200 + "\n") * 2000
    (workspace / "big").write_text(text)
    with bare_client(cli.argv("mcp"), era, env=cli.env) as client:
        client.request(2**70, "read", file_path="big")
        await eventually(client.has_output)
        client.send({"method": "notifications/cancelled", "params": {"requestId": 2**70}})
        client.send({"id": "malformed", "method": 7})
        client.request("last", "write", file_path="done", content="")
        await eventually((workspace / "done").exists)
        replies = {reply["id"]: reply for reply in (client.receive() for _ in range(3))}
    assert replies[2**70]["result"]["structuredContent"]["text"] == text
    assert replies["malformed"]["error"]["code"] == types.INVALID_REQUEST
    assert replies["last"]["result"]["structuredContent"]["operation"] == "create"


@pytest.mark.full
@pytest.mark.parametrize("ending", ["signal", "hang-up"])
async def test_a_reply_that_nobody_reads_does_not_keep_the_server(cli, host, workspace, ending):
    (workspace / "big").write_text(("x" * 400 + "\n") * 2000)
    with bare_client(cli.argv("mcp"), env=cli.env, stderr=subprocess.PIPE) as client:
        client.request(2, "read", file_path="big")
        await eventually(client.has_output)
        if ending == "signal":
            client.server.terminate()
        else:
            client.server.stdout.close()
            client.server.stdin.close()
        assert client.server.wait(30) == (143 if ending == "signal" else 0)
        assert client.server.stderr.read() == b""
    await nothing_runs_on(host)


@pytest.mark.full
def test_bad_usage_is_explained(cli):
    done = cli("mcp", "--ask", "bsah")
    assert done.returncode == 2 and "Did you mean 'bash'" in done.stderr
    done = cli("mcp", "-b", "test", "-b", "test:other")
    assert done.returncode == 2 and "share the prefix test" in done.stderr
