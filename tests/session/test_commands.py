"""`ptc-ssh call` and `ptc-ssh sdk`."""

import json
import os
import pty
import subprocess
import sys

from click.testing import CliRunner

from ptc_ssh.cli.call import command as call_command
from ptc_ssh.cli.sdk import command as sdk_command

TOOLS = '''from __future__ import annotations
import pydantic, ptc_ssh
registry = ptc_ssh.ToolRegistry()
class Greeting(pydantic.BaseModel):
    text: str
@registry.tool
def greet(name: str) -> Greeting:
    """Say héllo."""
    return Greeting(text=f"héllo {name}")
'''


def test_call_prints_what_a_model_would_see_or_json(cli, workspace, host, tmp_path):
    (workspace / "a").write_text("old\n")
    host.chown(workspace)
    edited = cli("call", "edit", '{"file_path": "a", "old_string": "old", "new_string": "new"}')
    assert (edited.returncode, (workspace / "a").read_text()) == (0, "new\n")
    assert "+new" in edited.stdout

    missing = cli("call", "read", '{"file_path": "absent"}', "--json")
    assert (missing.returncode, json.loads(missing.stdout)["error"]["code"]) == (1, "FS_NOT_FOUND")

    (tmp_path / "mine.py").write_text(TOOLS)
    code = json.dumps({"code": 'print("x" * 60_000)\nreturn await tools.greet(name="ann")', "description": "Greet"})
    ran = json.loads(cli("call", "run_code", "-", "--json", "--tools", tmp_path / "mine.py", input=code).stdout)
    assert ran["value"]["result"] == {"text": "héllo ann"}
    assert "x" * 60_000 in ran["text"]


def test_call_asks_for_approval_only_on_a_terminal(cli, workspace):
    arguments = {"command": "touch a", "sandbox_permissions": "workspace-write", "justification": "Needed."}
    argv = ["call", "bash", json.dumps(arguments), "--sandbox", "read-only"]
    refused = cli(*argv, input=b"y\n")
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "nobody to ask" in refused.stderr
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        cli.argv(*argv), env=cli.env, stdin=theirs, stderr=theirs, stdout=subprocess.DEVNULL
    ) as process:
        os.close(theirs)
        shown = b""
        while b"Allow?" not in shown:
            shown += os.read(ours, 4096)
        os.write(ours, b"y\n")
    os.close(ours)
    assert b"touch a" in shown
    assert (process.returncode, (workspace / "a").exists()) == (0, True)


def test_arguments_that_are_no_json_object_are_bad_usage():
    for text, message in (("{", "not valid JSON"), ("[]", "must be an object")):
        done = CliRunner().invoke(call_command, ["read", text])
        assert done.exit_code == 2
        assert message in done.stderr


def test_sdk_needs_no_backend_and_reads_a_tools_file_as_people_save_it(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", list(sys.path))
    path = tmp_path / "mine.py"

    def sdk(source, *options):
        path.write_bytes(source.encode())
        return CliRunner().invoke(sdk_command, ["--tools", str(path), *options])

    clean = sdk(TOOLS).stdout
    assert 'async def greet(self, *, name: str) -> Greeting:\n        """Say héllo."""' in clean
    assert sdk("\ufeff" + TOOLS.replace("\n", "\r\n")).stdout == clean
    assert "greet(args: { name: string }): Promise<Greeting>;" in sdk(TOOLS, "--lang", "typescript").stdout
    for source, message in (
        ("", "must set `registry"),
        ("\n1 / 0", "line 2: ZeroDivisionError"),
        ("def", "SyntaxError"),
    ):
        done = sdk(source)
        assert done.exit_code == 2
        assert message in done.stderr
