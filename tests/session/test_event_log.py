"""Events, their file, and `ptc-ssh log`."""

import dataclasses
import json
import re

import pytest
from click.testing import CliRunner

from ptc_ssh import Ask, ConfigError, Session, ToolRegistry
from ptc_ssh.cli.log import command as log_command
from tests.support.fake_program import add_tool, offline_session


@pytest.fixture
def registry():
    registry = ToolRegistry()
    add_tool(registry, "echo", lambda args, ctx: args, spills=False)
    return registry


def show(path):
    return CliRunner().invoke(log_command, [str(path)])


async def test_a_run_is_logged_privately_and_shown_as_a_tree(connect, registry, tmp_path):
    path, events = tmp_path / "logs" / "events.jsonl", []
    registry.pre_execute(lambda ctx: Ask("Sure?"), tools=["echo"])
    code = (
        'await tools.bash(command="echo hi")\nawait tools.echo(text="\\x1b[2J")\nawait tools.read(file_path="absent")'
    )
    async with Session(await connect(event_log=str(path)), registry, approver=lambda request: True) as session:
        await session.call("run_code", {"code": code, "description": "Try three"}, call_id="c", on_event=events.append)
    assert [(event.type, event.call_id, event.parent_id) for event in events] == [
        ("tool/call", "c", None),
        ("tool/ptc-dispatch-start", "c:ptc:1", "c"),
        ("tool/ptc-dispatch", "c:ptc:1", "c"),
        ("tool/ptc-dispatch-start", "c:ptc:2", "c"),
        ("approval/asked", "c:ptc:2", "c"),
        ("approval/decided", "c:ptc:2", "c"),
        ("tool/ptc-dispatch", "c:ptc:2", "c"),
        ("tool/ptc-dispatch-start", "c:ptc:3", "c"),
        ("tool/ptc-dispatch", "c:ptc:3", "c"),
        ("tool/result", "c", None),
    ]
    assert events[2].data == {"arguments": {"command": "echo hi"}, "is_error": False, "code": None, "content": "hi"}
    assert path.stat().st_mode & 0o777 == 0o600
    assert list(map(json.loads, path.read_text().splitlines())) == [{"v": 1, **dataclasses.asdict(e)} for e in events]
    lines = [re.sub(r"[\d.]+ m?s ", "T ", line[11:]) for line in show(path).stdout.splitlines()[1:]]
    assert lines[0].startswith("└─ run_code Try three  T  CODE_RUN_FAILED: The program failed (exception): ToolCall")
    assert lines[1:3] == ["   ├─ bash echo hi  T  ok", "   ├─ echo \\x1b[2J  T  ok  [approval: allowed]"]
    assert lines[3].startswith("   └─ read absent  T  FS_NOT_FOUND: ")


async def test_a_hook_reshapes_the_log_alone_and_broken_observers_change_nothing(registry, caplog):
    def redact(event):
        event.data["arguments"]["token"] = "***"
        if event.type == "tool/result":
            raise RuntimeError("half done")
        return event

    events = []
    registry.reshape_log(redact)
    session = offline_session(registry, on_event=lambda event: 1 / 0)
    assert (await session.call("echo", {"token": "t"}, on_event=events.append)).value == {"token": "t"}
    assert [event.data["arguments"]["token"] for event in events] == ["***", "t"]
    assert "half done" in caplog.text


async def test_logged_content_is_cut_to_its_head_and_tail(registry):
    events = []
    await offline_session(registry, {"max_inline_bytes": 200}, on_event=events.append).call("echo", {"a": "€" * 999})
    assert len(events[1].data["content"].encode()) <= 200
    assert "bytes left out" in events[1].data["content"]


async def test_a_log_that_was_cut_short_or_resaved_still_reads(registry, tmp_path):
    path = tmp_path / "events.jsonl"

    async def record(text):
        async with offline_session(registry, event_log=path) as session:
            await session.call("echo", {"text": text})

    await record("first")
    path.write_bytes(path.read_bytes()[:-20])
    path.chmod(0o644)
    await record("café")
    assert path.stat().st_mode & 0o777 == 0o600
    shown = show(path)
    assert re.search("echo first  no result recorded\n.*\n.*echo café .* ok", shown.stdout)
    assert "line 2" in shown.stderr
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert show(path).stdout == shown.stdout


@pytest.mark.parametrize(
    ("content", "message"), [(b'{"v": 2}', "Upgrade ptc-ssh"), (b"\xff\n[1]\n{}", "not an event log")]
)
def test_another_kind_of_file_is_refused(tmp_path, content, message):
    (tmp_path / "log").write_bytes(content)
    shown = show(tmp_path / "log")
    assert shown.exit_code == 2
    assert message in shown.stderr


async def test_a_log_that_cannot_be_opened_is_an_error_and_a_full_disk_one_warning(registry, tmp_path, caplog):
    with pytest.raises(ConfigError, match="Cannot open the event log"):
        offline_session(event_log=tmp_path)
    async with offline_session(registry, event_log="/dev/full") as session:
        assert not (await session.call("echo")).is_error
    assert caplog.text.count("Events are being lost") == 1
