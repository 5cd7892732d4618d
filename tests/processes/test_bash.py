import asyncio

import pytest

import ptc_ssh
from tests.support.commands import STUBBORN_TREE, error_of, sh, sleepers, value_of
from tests.support.waiting import eventually


async def text_of(session, command, **arguments):
    reply = await session.call("bash", {"command": command, **arguments})
    assert not reply.is_error, reply.text
    return reply.text


@pytest.mark.smoke
async def test_value_and_rendering(session):
    reply = await session.call("bash", {"command": "echo out; echo err >&2; exit 2", "description": "Try it"})
    assert not reply.is_error
    assert reply.text == "out\n[stderr]\nerr\n[exit code 2]"
    assert reply.value.pop("sandbox")["denied"] is False
    assert reply.value == {
        "kind": "foreground",
        "exitCode": 2,
        "signal": None,
        "timedOut": False,
        "aborted": False,
        "timeoutMs": 120_000,
        "stdout": {"text": "out\n", "truncated": False, "totalBytes": 4},
        "stderr": {"text": "err\n", "truncated": False, "totalBytes": 4},
    }
    assert await text_of(session, "true") == "(no output)"
    assert await text_of(session, "kill -9 $$") == "(no output)\n[killed by SIGKILL]"
    assert await text_of(session, "echo $NO_COLOR $TERM $PAGER $GIT_PAGER") == "1 dumb cat cat"
    assert (await value_of(session, "bash", command="true", timeoutMs=10**12))["timeoutMs"] == 600_000


async def test_no_command_wedges_the_shell(session):
    commands = {"set -euo pipefail; false": 1, "exit 3": 3, "exec true": 0, "echo 'open": 2, "cat <<END\nx": 0}
    for command, code in {**commands, "true # comment": 0, "cat": 0, "read x": 1, "cat /dev/tty": 1}.items():
        assert (await value_of(session, "bash", command=command))["exitCode"] == code, command
    assert await text_of(session, "echo ok") == "ok"


async def test_each_call_starts_afresh_and_a_lost_directory_is_named(session, workspace):
    await text_of(session, "mkdir sub; cd sub; export X=1")
    assert await text_of(session, "echo $PWD ${X-unset}") == f"{workspace} unset"
    assert await text_of(session, "echo $PWD; rmdir ../sub", workdir="sub") == f"{workspace}/sub"
    error = await error_of(session, "bash", command="true", workdir="sub")
    assert error.code == "BAD_CWD" and f"{workspace}/sub" in error.message
    assert await text_of(session, "echo ok") == "ok"


async def test_commands_stay_text(session):
    assert await text_of(session, r"echo '\xff \x5c' é") == r"\xff \x5c é"
    assert await text_of(session, r"printf '\xff\0\xf0\x9f'; sleep 0.05; printf '\x98\x80'") == "\ufffd\0😀"
    assert await text_of(session, f"wc -c <<'END'\n{'x' * 500_000}\nEND") == "500001"
    assert "NUL" in (await error_of(session, "bash", command="echo \0")).message
    await error_of(session, "bash", command="  ")


async def test_long_output_shows_its_head_and_tail_and_can_be_searched(connect):
    noise = "yes noise | head -c 6000000"
    async with ptc_ssh.Session(await connect(max_spill_bytes=10_000_000)) as session:
        reply = await session.call("bash", {"command": f"echo first; {noise}; echo ERROR-1; {noise}; echo ERROR-2"})
        stdout = reply.value["stdout"]
        assert (stdout["truncated"], stdout["totalBytes"], len(stdout["text"])) == (True, 12_000_022, 64_000)
        assert reply.text.startswith("first\nnoise") and reply.text.endswith("noise\nERROR-2")
        assert f"12,000,022 bytes; the first 10,000,000 bytes are in {stdout['spillPath']}" in reply.text
        assert await text_of(session, f"grep ERROR {stdout['spillPath']}") == "ERROR-1"


async def test_a_timeout_keeps_the_output_and_ends_the_tree(session, mark):
    text = await text_of(session, STUBBORN_TREE.format(mark=mark), timeoutMs=400)
    assert text.startswith("ready\n[timed out after 400 ms") and text.endswith("[killed by SIGKILL]")
    assert not sleepers(mark)


async def test_cancellation_ends_the_tree_and_closing_ends_daemons(session, mark):
    task = asyncio.create_task(session.call("bash", {"command": STUBBORN_TREE.format(mark=mark)}))
    await eventually(lambda: len(sleepers(mark)) == 3)
    task.cancel()
    await asyncio.wait([task])
    assert not sleepers(mark)

    async with ptc_ssh.Session(session.backend) as other:
        await text_of(other, f"sleep {mark} &")
        await eventually(lambda: sleepers(mark))
    assert not sleepers(mark)


@pytest.mark.both_sandboxes
async def test_a_denial_advises_and_an_approval_covers_one_call(backend, host):
    command = "echo x > ~/escalated && rm ~/escalated"
    async with ptc_ssh.Session(backend, approver=lambda request: True) as session:
        for denied in command, f"({command}) 2>&1":
            text = await text_of(session, denied)
            assert "sandbox.writable" in text and "sandbox_permissions" in text
        wider = {"sandbox_permissions": "danger-full-access", "justification": "The test needs it."}
        assert await text_of(session, command, **wider) == "(no output)"
        assert (await value_of(session, "bash", command=command))["sandbox"]["denied"]


async def test_git_is_advised_even_when_it_exits_with_0(backend, connect):
    commit = "git -c user.name=Test -c user.email=test@example.com commit -q --allow-empty -m Start"
    await backend.subprocess.run(sh(f"git init -q --bare remote; git init -q -b main; {commit}"))
    async with ptc_ssh.Session(await connect(sandbox={"backend": "bubblewrap"})) as session:
        assert "sandbox.writable_git_config" in await text_of(session, "git push -u ./remote main")
        assert "sandbox" not in await text_of(session, "echo 'x: Permission denied' >&2")


async def test_a_command_that_outlasts_the_clients_patience_becomes_a_job(backend, workspace):
    async with ptc_ssh.Session(backend, patience_ms=300) as session:
        assert await text_of(session, "echo quick") == "quick"
        command = "echo early; until [ -e go ]; do sleep 0.02; done; echo late; echo worse >&2; exit 6"
        reply = await session.call("bash", {"command": command})
        job_id = reply.value["jobId"]
        assert reply.text.startswith(f"early\n[Still running, now as job {job_id}.")
        assert (await value_of(session, "job_output", job_id=job_id, wait=True))["job"]["status"] == "running"
        (workspace / "go").touch()
        output = await value_of(session, "job_output", job_id=job_id, wait=True)
        assert (sorted(output["text"].split()), output["job"]["exitCode"]) == (["late", "worse"], 6)

        limited = await value_of(session, "bash", command="sleep 60", timeoutMs=400)
        output = await value_of(session, "job_output", job_id=limited["jobId"], wait=True)
        assert output["job"]["detail"] == "timed out, signal SIGTERM"


async def test_a_one_shot_session_refuses_what_would_end_with_it(backend):
    async with ptc_ssh.Session(backend, one_shot=True) as session:
        assert "detach" in (await error_of(session, "bash", command="true", run_in_background=True)).message
        assert (await error_of(session, "terminal_open")).code == "ONE_SHOT"
        assert "the rest was not kept" in (await session.call("bash", {"command": "seq 100000"})).text
        started = await value_of(session, "bash", command="echo hi", run_in_background=True, detach=True)
        assert (await value_of(session, "job_output", job_id=started["jobId"], wait=True))["text"] == "hi\n"
