import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import ptc_ssh
from ptc_ssh.config.file import read_config_file
from ptc_ssh.integrations.mcp import mount, mount_configured
from tests.integrations.mcp_client import both_eras, client_of, say
from tests.support.commands import error_of, value_of

pytestmark = pytest.mark.once

SERVER = str(Path(__file__).with_name("tracker_server.py"))
SUMMARY = """
tickets = await asyncio.gather(*(tools.mcp__tracker__ticket(number=n) for n in range(1, 5)))
return f"open: {[ticket['number'] for ticket in tickets if ticket['open']]}"
"""


def configure(cli):
    with cli.config.open("a") as file:
        file.write(f"[mcp_servers.tracker]\ncommand = {json.dumps(sys.executable)}\nargs = {json.dumps([SERVER])}\n")


async def test_a_program_on_the_host_uses_a_local_server(connect, monkeypatch):
    monkeypatch.setenv("TRACKER_TOKEN", "opensesame")
    backend, registry = await connect(sandbox={"network": False}), ptc_ssh.ToolRegistry()
    async with (
        mount(registry, "tracker", command=sys.executable, args=[SERVER], pass_env=["TRACKER_TOKEN"]) as names,
        ptc_ssh.Session(backend, registry) as session,
    ):
        assert (await session.run_code(SUMMARY)).value == "open: [1, 3]"
        assert "open: bool" in session.system_prompt()

        [odd] = [name for name in names if name.startswith("mcp__tracker__token_length_")]
        result = await session.run_code(f"import os\nreturn await tools.{odd}(), 'TRACKER_TOKEN' in os.environ")
        assert result.value == [{"result": 10}, False]

        result = await session.run_code("await tools.mcp__tracker__chart()")
        assert ptc_ssh.Image(b"a picture", "image/png") in result.contexts
        assert "read-only today" in (await error_of(session, "mcp__tracker__refuse")).message
        assert (await error_of(session, "mcp__tracker__ticket", number="one")).code == "INVALID_ARGS"

        [resource] = await value_of(session, "mcp__tracker__list_resources")
        [template] = await value_of(session, "mcp__tracker__list_resource_templates")
        for uri, text in {resource["uri"]: "Be brief.", template["uriTemplate"].format(number=7): "Ticket 7"}.items():
            assert [each["text"] for each in await value_of(session, "mcp__tracker__read_resource", uri=uri)] == [text]
        assert (await error_of(session, "mcp__tracker__read_resource", uri="tracker://none")).code == "MCP_ERROR"
    assert not set(names) & registry.tools.keys()


@pytest.mark.full
async def test_a_server_that_stalls_or_dies_fails_that_call_only(backend):
    registry = ptc_ssh.ToolRegistry()
    async with (
        mount(registry, "t", command=sys.executable, args=[SERVER], timeout_s=5),
        ptc_ssh.Session(backend, registry) as session,
    ):
        assert (await error_of(session, "mcp__t__stall")).code == "TIMEOUT"
        assert "outcome is unknown" in (await error_of(session, "mcp__t__crash")).message
        assert await value_of(session, "mcp__t__list_resources")


async def test_a_server_over_http_with_a_token(backend, monkeypatch):
    registry = ptc_ssh.ToolRegistry()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        server = subprocess.Popen([sys.executable, SERVER, str(listener.fileno())], pass_fds=[listener.fileno()])
    try:
        monkeypatch.setenv("TOKEN", "opensesame")
        async with (
            mount(registry, "tracker", url=url, token_env="TOKEN", tools=["ticket"]) as names,
            ptc_ssh.Session(backend, registry) as session,
        ):
            assert names == ["mcp__tracker__ticket"]
            assert (await session.run_code(SUMMARY)).value == "open: [1, 3]"
        with pytest.raises(ptc_ssh.ConfigError, match="Did you mean 'ticket'"):
            await mount(registry, "tracker", url=url, token_env="TOKEN", tools=["tickets"]).__aenter__()
        with pytest.raises(ptc_ssh.PtcError, match="tracker did not start") as refused:
            await mount(registry, "tracker", url=url, headers={"Authorization": "Bearer guess"}).__aenter__()
        assert "guess" not in str(refused.value) and url not in str(refused.value)
    finally:
        server.kill()
        server.wait()


@pytest.mark.full
def test_the_commands_mount_the_configured_servers(cli):
    configure(cli)
    done = cli("run", "-c", SUMMARY)
    assert (done.returncode, done.stdout) == (0, '"open: [1, 3]"\n'), done.stderr
    assert "mcp__tracker__ticket" in cli("sdk").stdout
    assert cli("call", "mcp__tracker__read_resource", '{"uri": "tracker://guide"}').stdout == "Be brief.\n"


@pytest.mark.full
@both_eras
async def test_the_server_offers_what_it_has_mounted(cli, era):
    configure(cli)
    async with client_of(cli, era) as client:
        assert await say(client, "run_code", code=SUMMARY, description="Sum up") == "open: [1, 3]"


async def test_a_configured_server_that_does_not_start_is_left_out(tmp_path, caplog):
    config = tmp_path / "config.toml"
    config.write_text('[mcp_servers.absent]\ncommand = "./no-such"\n[mcp_servers.quits]\ncommand = "true"\n')
    async with mount_configured(ptc_ssh.ToolRegistry(), config) as names:
        assert names == []
    assert f"{tmp_path}/no-such: No such file" in caplog.text and "quits did not start: it exited" in caplog.text
    assert read_config_file(config).mcp_servers["quits"].cwd == str(tmp_path)


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({}, "needs `command` or `url`"),
        ({"comand": "x"}, "Did you mean 'command'"),
        ({"command": "x", "headers": {"a": "b"}}, "`headers` does not go with `command`"),
        ({"url": "ftp://example.invalid"}, "url"),
        ({"url": "https://example.invalid", "token_env": "UNSET_TOKEN"}, "UNSET_TOKEN, which is not set"),
    ],
)
async def test_bad_settings_are_named(settings, complaint):
    with pytest.raises(ptc_ssh.ConfigError, match=complaint):
        await mount(ptc_ssh.ToolRegistry(), "bad", **settings).__aenter__()
