import asyncio

import pytest

import ptc_ssh
from remote_bootstrap.terminals.screen import plain
from tests.support.commands import error_of, sleepers, value_of
from tests.support.waiting import eventually


class Shell:
    def __init__(self, session, opened):
        self.session, self.opened, self.id = session, opened, opened["sessionId"]

    async def send(self, text, **arguments):
        return await self.call("send", text=text, **arguments)

    async def call(self, verb, **arguments):
        return await value_of(self.session, f"terminal_{verb}", sessionId=self.id, **arguments)

    async def refused(self, verb, **arguments):
        return (await error_of(self.session, f"terminal_{verb}", sessionId=self.id, **arguments)).code


async def open_shell(session, **arguments):
    return Shell(session, await value_of(session, "terminal_open", type="shell", **arguments))


@pytest.fixture
async def shell(session):
    return await open_shell(session)


@pytest.mark.smoke
async def test_a_terminal_keeps_its_own_state(shell, session, workspace):
    assert (shell.id, shell.opened["motd"], shell.opened["status"]) == ("pty-1", "$ ", {"kind": "running"})
    await shell.send("mkdir sub; cd sub; export X=1")
    sent = await shell.send("echo $PWD $X; false")
    assert sent["viewport"] == f"echo $PWD $X; false\n{workspace}/sub 1\n$ "
    assert (sent["waitReason"], sent["exitCode"]) == ("stdin_read", 1)

    other = await open_shell(session, name="second")
    assert f"\n{workspace} unset\n" in (await other.send("echo $PWD ${X-unset}"))["viewport"]
    assert (await error_of(session, "terminal_open", name="second")).code == "DUPLICATE_NAME"
    assert (await session.call("terminal_list", {})).text == "pty-1 running\npty-2 second running"
    async with ptc_ssh.Session(session.backend) as stranger:
        assert (await error_of(stranger, "terminal_read", sessionId=shell.id)).code == "NO_SESSION"


async def test_a_send_waits_for_all_its_lines_and_keeps_them_as_typed(shell, workspace):
    assert "\ndone-2\n" in (await shell.send("true\nsleep 0.2\necho done-$((1+1))"))["viewport"].replace("$ ", "")
    body = "".join(f'\tline {n} "wow!x" é\n' for n in range(2000))
    assert (await shell.send(f"cat > file <<'END'\r\n{body}END"))["exitCode"] == 0
    assert (workspace / "file").read_text() == body
    assert await shell.refused("send", text="echo " + "x" * 5000) == "LINE_TOO_LONG"


@pytest.mark.both_sandboxes
async def test_a_program_that_wants_input_is_noticed(shell):
    asked = await shell.send("read -p 'name? ' name; echo hello $name")
    assert asked["viewport"].endswith("name? ") and asked["waitReason"] == "stdin_read" and "exitCode" not in asked
    assert "hello you" in (await shell.send("you"))["viewport"]

    assert (await shell.send("/usr/bin/python3 -q"))["viewport"].endswith(">>> ")
    answered = await shell.send("import time; time.sleep(0.2); 6 * 7")
    assert answered["viewport"].endswith("42\n>>> ") and answered["waitReason"] == "stdin_read"
    assert (await shell.send("\x04", submit=False))["exitCode"] == 0
    assert (await shell.send("echo 'open"))["viewport"].endswith("> ")


async def test_signals_and_cancellation_reach_the_foreground(shell, mark):
    assert (await shell.send(f"sleep {mark}", timeoutMs=100))["waitReason"] == "timeout"
    await eventually(lambda: sleepers(mark))
    assert (await shell.call("signal", signal="SIGINT"))["targetPgid"] != shell.opened["pid"]
    assert (await shell.send("", submit=False))["exitCode"] == 130

    task = asyncio.create_task(shell.send(f"sleep {mark}"))
    await eventually(lambda: sleepers(mark))
    task.cancel()
    await asyncio.wait([task])
    await eventually(lambda: not sleepers(mark))
    assert "ok-2" in (await shell.send("echo ok-$((1+1))"))["viewport"]


@pytest.mark.full
@pytest.mark.once
async def test_silence_ends_a_send(shell):
    assert (await shell.send("sleep 60"))["waitReason"] == "inferred_idle"


async def test_a_send_can_be_a_job(shell, session, workspace, mark):
    command = r"until [ -e go ]; do sleep 0.02; done; printf '\e[31mred\e[0m\n'"
    job_id = (await shell.send(command, run_in_background=True))["jobId"]
    assert await shell.refused("send", text="true") == "SEND_ACTIVE"
    (workspace / "go").touch()
    output = await value_of(session, "job_output", job_id=job_id, wait=True)
    assert output["text"].endswith("\nred\n$ ") and output["job"]["exitCode"] == 0

    job_id = (await shell.send(f"sleep {mark}", run_in_background=True))["jobId"]
    await eventually(lambda: sleepers(mark))
    await value_of(session, "job_kill", job_id=job_id)
    assert (await value_of(session, "job_output", job_id=job_id, wait=True))["job"]["status"] == "killed"
    await eventually(lambda: not sleepers(mark))


async def test_scrollback_is_paged_from_the_newest_line(shell):
    sent = await shell.send("seq 100000")
    assert sent["truncated"] and sent["viewport"].endswith("99999\n100000\n$ ")
    page = await shell.call("read", offset=1, count=2)
    assert page == {"text": "99999\n100000", "totalLines": 100_002, "lineBegin": 1, "lineEnd": 3, "truncated": False}
    assert (await shell.call("read", offset=100_001))["text"] == "$ seq 100000"
    assert (await shell.call("read", offset=10**9))["text"] == ""
    assert (await shell.call("read", count=10**9))["truncated"]


async def test_endings(shell, session, mark):
    assert "sandbox.writable" in (await shell.send("touch ~/outside"))["sandbox"]["advice"]
    await shell.send(f"setsid sleep {mark}")
    await eventually(lambda: sleepers(mark))
    ended = await shell.send("exit 3")
    assert ended["waitReason"] == "session_exit"
    assert ended["sessionStatus"] == {"kind": "exited", "exitCode": 3, "signal": None}
    assert await shell.refused("send", text="true") == "TERMINAL_EXITED"
    assert "exit 3" in (await shell.call("read"))["text"]
    assert [(await shell.call("close"))["outcome"] for _ in range(2)] == ["closed", "already-closing"]
    assert not sleepers(mark)

    async with ptc_ssh.Session(session.backend) as other:
        await (await open_shell(other)).send(f"sleep {mark} &")
        await eventually(lambda: sleepers(mark))
    assert not sleepers(mark)


@pytest.mark.parametrize(
    ("written", "seen"),
    [
        ("\x1b[1;31mred\x1b[0m\r\n\x1b]0;title\x07\x1b(Bx", "red\nx"),
        ("10%\r50%\r100%\r\ndone", "100%\ndone"),
        ("a long line\r\x1b[Kshort", "short"),
        ("abc\b\bX", "aXc"),
        ("tab\there\r\r\n\x07", "tab\there\n"),
        ("\x1b]never ended\r\nnext", "\nnext"),
    ],
)
def test_output_reads_as_it_looked(written, seen):
    assert plain(written) == seen
