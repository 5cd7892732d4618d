"""Each kind of failure, and that the next run works."""

import asyncio
import json

import anyio
import psutil
import pytest

from ptc_ssh.config.models import SandboxPolicy
from ptc_ssh.runtime.types import Cancellation
from remote_bootstrap.wire.records import record
from tests.support.programs import both_languages, open_programs

SPIN = ("print('before')\nwhile True: pass", "console.log('before'); for (;;);")


@both_languages
async def test_exception(programs):
    result = await programs.failure(
        "exception",
        "print('before')\nasync def check():\n    await lab.fail()\nawait check()",
        "console.log('before');\nasync function check(): Promise<void> {\n  await lab.fail(); }\nawait check();",
    )
    message = result.error.message
    assert result.logs == ["before"] and not result.sandbox.denied
    assert "LabError: the lab is closed" in message and "line 3, in check" in message and "await lab.fail()" in message
    assert not any(ours in message for ours in ("remote_bootstrap", "asyncio", "node:", "[eval]"))
    message = (await programs.failure("exception", "1\n)(")).error.message
    assert "SyntaxError" in message and "line 2" in message
    assert "Unicode" in (await programs.failure("exception", "'\ud800'")).error.message
    await programs.still_work()


@both_languages
async def test_invalid_output(programs):
    for python, typescript, message in [
        ("return {'a': [float('nan')]}", "return { a: [NaN] }", "value.a[0] is nan"),
        ("return {'a': {1: 2}}", "return { a: undefined }", "value.a "),
        ("return [2 ** 64]", "return [1n]", "value[0] is "),
        ("a = []; a.append(a); return a", "const a = []; a.push(a); return a", "value[0] contains itself"),
        (r"return '\ud800'", None, "lone surrogate"),
    ]:
        assert message in (await programs.failure("invalid-output", python, typescript)).error.message.lower()
    await programs.still_work()


@both_languages
async def test_output_limit(connect, language):
    programs = await open_programs(connect, language, max_output_bytes=80)
    for case in [
        ("print('x' * 500)", "console.log('x'.repeat(500))"),
        ("while True: print('xxx')", "for (;;) console.log('xxx')"),
        ("import os; os.system('yes x')", "require('child_process').execSync('yes x', { stdio: 'inherit' })"),
        ("print('x' * 40); return 'x' * 40", "console.log('x'.repeat(40)); return 'x'.repeat(40)"),
        ("print('x'); raise ValueError('x' * 500)", "console.log('x'); throw new Error('x'.repeat(500))"),
    ]:
        result = await programs.failure("output-limit", *case)
        assert result.logs[0].startswith("x") and "80" in result.error.message
        assert len(json.dumps(result.logs, separators=",:")) + len(json.dumps(result.error.message)) <= 80
    assert await programs.value("return 'x' * 76", "return 'x'.repeat(76)") == "x" * 76


@both_languages
async def test_timeout(programs):
    await programs.still_work()
    result = await programs.failure("timeout", *SPIN, timeout_ms=1000)
    assert result.logs == ["before"] and "1000 ms" in result.error.message
    assert result.sandbox.enforcement is not None
    await programs.failure("timeout", "await lab.hang()", timeout_ms=500)
    await programs.failure("timeout", "await asyncio.Future()", "await new Promise(() => {})", timeout_ms=200)
    await programs.still_work()


@both_languages
async def test_abort(programs, workspace):
    cancellation = Cancellation()
    stop = {"cancellation": cancellation, "timeout_ms": None, "on_log": lambda _: cancellation.cancel("enough")}
    result = await programs.failure("abort", *SPIN, **stop)
    assert (result.error.message, result.logs) == ("enough", ["before"])
    await programs.failure("abort", "open('ran', 'w')", "require('fs').writeFileSync('ran', '')", **stop)
    await programs.still_work()
    assert not (workspace / "ran").exists()


@both_languages
async def test_worker_exit(connect, language):
    programs = await open_programs(connect, language, max_memory_bytes=150 * 2**20)
    result = await programs.failure(
        "worker-exit",
        "import os; print('part', end=''); os.write(2, b'last words'); os._exit(7)",
        "process.stdout.write('part'); process.stderr.write('last words'); process.exit(7)",
    )
    assert "code 7" in result.error.message and "last words" in result.error.message
    assert sorted(result.logs) == ["last words", "part"]
    result = await programs.failure("worker-exit", "import os; os.kill(os.getpid(), 9)", "process.kill(process.pid, 9)")
    assert "SIGKILL" in result.error.message
    result = await programs.failure(
        "worker-exit",
        "hoard = b'x' * 200_000_000\nwhile True: pass",
        "const hoard = Buffer.alloc(200_000_000, 1); for (;;);",
    )
    assert "150 MiB" in result.error.message
    assert "/absent" in (await programs.failure("worker-exit", "", cwd="/absent")).error.message
    await programs.still_work()


async def test_a_missing_interpreter_is_named_with_its_remedy(connect):
    programs = await open_programs(connect, "typescript", node="/absent/node")
    message = (await programs.failure("worker-exit", "")).error.message
    assert "/absent/node" in message and "provision" in message


def forging(data):
    """A program that writes `data` to its control descriptor, and then waits."""
    return (
        f"import os, time; os.write(7, bytes({list(data)})); time.sleep(30)",
        f"require('fs').writeSync(7, Buffer.from({list(data)})); await new Promise(() => {{}})",
    )


def frames(*messages):
    return b"".join(record(json.dumps(message).encode()) for message in messages)


def call(id, name="hang"):
    return {"type": "call", "id": id, "global": "lab", "name": name, "args": id}


@both_languages
async def test_protocol(connect, language):
    programs = await open_programs(connect, language, max_message_bytes=20_000, max_pending_calls=2)
    programs.functions["hang"] = lambda args: programs.calls.append(args) or asyncio.Future()
    for data, dispatched in [
        (b"\xff\xff\xff\xff", []),
        (record(b"\xff"), []),
        (frames({"type": "ready"}, call(1)), []),
        (frames(call(2)), []),
        (frames(call(1, "absent")), []),
        (frames({"type": "done"}, call(1)), []),
        (frames({"type": "done", "error": {"kind": "timeout", "message": ""}}), []),
        (frames(call(1), call(1)), [1]),
        (frames(call(1), call(2), call(3)), [1, 2]),
    ]:
        programs.calls.clear()
        await programs.failure("protocol", *forging(data))
        assert programs.calls == dispatched
    programs.functions["huge"] = lambda _: "x" * 20_000
    assert "max_message_bytes" in (await programs.failure("protocol", "await lab.huge()")).error.message
    assert await programs.value(*forging(frames({"type": "done", "value": "and it lingers"}))) == "and it lingers"
    await programs.still_work()


async def test_a_program_that_never_reads_its_replies_cannot_fill_the_client(connect):
    programs = await open_programs(connect, "python", max_message_bytes=2_000_000)
    programs.functions["big"] = lambda _: "x" * 1_000_000
    program = f"import os, time\nfor data in {[frames(call(n, 'big')) for n in range(1, 100)]}:\n os.write(7, data)"
    result = await programs.failure("protocol", program + "\ntime.sleep(30)")
    assert "has not read" in result.error.message


@both_languages
async def test_sandbox_unavailable(programs, workspace):
    # Landlock cannot hide a path inside a writable root.
    (workspace / "secret").touch()
    policy = SandboxPolicy(backend="landlock", hide=(str(workspace / "secret"),))
    write = ("open('ran', 'w')", "require('fs').writeFileSync('ran', '')")
    result = await programs.failure("sandbox-unavailable", *write, sandbox=policy)
    assert (result.sandbox.mode, result.sandbox.denied) == ("workspace-write", False)
    assert not (workspace / "ran").exists()
    await programs.still_work()


@pytest.mark.both_sandboxes
@both_languages
async def test_a_denied_write_is_reported_as_one(programs, workspace):
    write = ("open('made', 'w')", "require('fs').writeFileSync('made', '')")
    result = await programs.failure("exception", *write, sandbox="read-only")
    assert (result.sandbox.mode, result.sandbox.denied) == ("read-only", True)
    assert not (workspace / "made").exists()
    refuse = ("raise OSError('Permission denied')", "throw new Error('Permission denied')")
    result = await programs.failure("exception", *refuse, sandbox="danger-full-access")
    assert (result.sandbox.denied, result.sandbox.enforcement) == (False, None)


@both_languages
async def test_no_ending_leaves_a_descendant(programs, workspace):
    marker = f"{workspace}/sleeper"
    command = f"""setsid bash -c 'trap "" TERM; touch up; exec -a {marker} sleep 60' & until rm up; do :; done"""
    start = programs.pick(
        f"import subprocess; subprocess.run({command!r}, shell=True, stderr=subprocess.DEVNULL)\n",
        f"require('child_process').execSync({json.dumps(command)}, {{ stdio: 'ignore' }});\n",
    )

    def sleepers(_=None):
        return sum(marker in " ".join(p.info["cmdline"] or ()) for p in psutil.process_iter(["cmdline"]))

    programs.functions["sleepers"] = sleepers
    assert await programs.value(start + "return await lab.sleepers()") == 1
    assert sleepers() == 0

    async with anyio.create_task_group() as group:
        group.start_soon(programs.run, start + "await lab.hang()")
        await programs.hanging.wait()
        group.cancel_scope.cancel()
    assert sleepers() == 0
    await programs.still_work()
