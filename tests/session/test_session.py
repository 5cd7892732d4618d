"""What a session shows, owns and shares."""

import base64
import re
from pathlib import Path

import jsonschema_rs
import mcp.types
import pytest

from ptc_ssh import Image, Output, Session, ToolRegistry
from tests.support.fake_program import add_tool, offline_session


async def test_a_session_works_without_its_host_and_no_call_runs_here_instead(tmp_path):
    registry = ToolRegistry()
    add_tool(registry, "long", lambda args, ctx: "x" * 100_000)
    async with offline_session(registry) as session:
        assert {"bash", "run_code"} <= {tool["name"] for tool in session.tool_definitions()}
        assert "async def bash" in session.system_prompt()
        calls = [("bash", {"command": f"touch {tmp_path}/a"}), ("run_code", {"code": "1", "description": "One"})]
        for result in await session.call_many(calls):
            assert result.is_error
            assert "/nonexistent/ptc-ssh-test" in result.text
        long = await session.call("long")
    await session.backend.aclose()
    assert not list(tmp_path.iterdir())
    assert len(long.text) <= 50_000
    assert "could not be saved" in long.text


def test_definitions_come_in_each_apis_shape():
    session = offline_session()
    anthropic, openai, over_mcp = (session.tool_definitions(format) for format in ("anthropic", "openai", "mcp"))
    for first, second, third in zip(anthropic, openai, over_mcp, strict=True):
        assert set(first) == {"name", "description", "input_schema"}
        assert first["input_schema"] == second["function"]["parameters"] == third["inputSchema"]
        assert jsonschema_rs.meta.is_valid(first["input_schema"])
    tools = {tool["name"]: mcp.types.Tool.model_validate(tool) for tool in over_mcp}
    assert tools["read"].annotations.read_only_hint
    assert tools["write"].annotations.destructive_hint
    assert {tool.output_schema["type"] for tool in tools.values() if tool.output_schema} == {"object"}
    assert tools["bash"].output_schema
    anthropic[0]["input_schema"]["properties"].clear()
    assert session.tool_definitions()[0]["input_schema"]["properties"]
    with pytest.raises(ValueError, match="format must be"):
        session.tool_definitions("gemini")


async def test_results_come_in_each_apis_shape():
    registry, encoded = ToolRegistry(builtins=False), base64.b64encode(b"png").decode()
    add_tool(
        registry,
        "shot",
        lambda args, ctx: Output({"a": 1}, ["A chart", Image(b"png", "image/png")]),
        output_schema={"type": "object"},
    )
    add_tool(registry, "quiet", lambda args, ctx: "")
    session = offline_session(registry)
    results = await session.call_many([("shot", {}, "one"), ("quiet", "", "two"), ("absent", None, "three")])

    (message,) = session.tool_results(results)
    assert [(each["tool_use_id"], each["is_error"]) for each in message["content"]] == [
        ("one", False),
        ("two", False),
        ("three", True),
    ]
    assert message["content"][0]["content"][1]["source"]["data"] == encoded
    assert message["content"][1]["content"] == [{"type": "text", "text": "(no output)"}]

    messages = session.tool_results(results, "openai")
    assert [each.get("tool_call_id") for each in messages] == ["one", "two", "three", None]
    assert messages[-1]["content"][1]["image_url"]["url"] == f"data:image/png;base64,{encoded}"

    shot, quiet, absent = map(mcp.types.CallToolResult.model_validate, session.tool_results(results, "mcp"))
    assert (shot.structured_content, shot.content[1].data) == ({"a": 1}, encoded)
    assert (quiet.structured_content, absent.is_error) == (None, True)


@pytest.mark.smoke
async def test_long_text_is_kept_on_the_host_until_the_session_ends(backend):
    code = 'for n in range(20_000): print(n, "é€")\n'
    async with Session(backend) as session:
        for ending, last in (('return "end"', "end"), ("1 / 0", "Sandbox: workspace-write")):
            result = await session.call("run_code", {"code": code + ending, "description": "Print"})
            assert len(result.text.encode()) <= 50_000
            assert "\n1 é€\n" in result.text
            assert last in result.text.rpartition("19999 é€")[2]
            path = Path(re.search(r"bytes left out\. All of it is in (\S+)", result.text)[1])
            assert "".join(f"{n} é€\n" for n in range(20_000)) in path.read_text()
        assert path.stat().st_mode & 0o777 == 0o600
        found = await session.call("grep", {"pattern": "^12345 ", "path": str(path)})
        assert "12345 é€" in found.text
    assert not path.exists()


async def test_sessions_on_different_backends_share_a_registry_and_nothing_else(connect, host):
    registry, other = ToolRegistry(), host.new_workspace()
    add_tool(registry, "where", lambda args, ctx: ctx.backend.workspace)
    first, second = await connect(), await connect(workspace=str(other))
    async with Session(first, registry) as one, Session(second, registry) as two, Session(first, registry) as three:
        for session in (one, two):
            code = 'await tools.write(file_path="a", content=await tools.where())'
            assert (await session.run_code(code)).error is None
            assert Path(session.backend.workspace, "a").read_text() == session.backend.workspace
        rewrite = "write", {"file_path": "a", "content": "new"}
        assert (await three.call(*rewrite)).is_error
        assert (await one.call("read", {"file_path": "a", "offset": 1.0})).value["offset"] == 1
        assert not (await one.call(*rewrite)).is_error
        assert "unknown cwd (known: command, " in (await one.call("bash", {"command": "pwd", "cwd": "/"})).text
