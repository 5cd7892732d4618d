"""What a run is, in both languages."""

import asyncio
import contextvars
import dataclasses

import pytest

from ptc_ssh.errors import ClosedError
from ptc_ssh.runtime.types import Binding, RunRequest, TimeoutLimits
from tests.support.programs import both_languages, open_programs


async def test_resolve_fills_in_and_caps_and_run_refuses_the_rest(python, workspace):
    runtime = python.runtime
    assert (runtime.language, runtime.isolation) == ("python", "process")
    assert runtime.timeout == TimeoutLimits(120_000, 600_000)
    spec = runtime.resolve(RunRequest(program="open('ran', 'w')"))
    assert (spec.timeout_ms, spec.cwd, spec.sandbox) == (120_000, str(workspace), python.backend.config.sandbox)
    assert python.spec("", timeout_ms=900_000).timeout_ms == 600_000
    assert python.spec("", timeout_ms=None).timeout_ms is None
    assert python.spec("", cwd="sub").cwd == f"{workspace}/sub"
    assert python.spec("", cwd="~/sub").cwd == f"{python.backend.link.host.home}/sub"
    for bad in (0, -1, float("nan"), float("inf"), True, "5"):
        with pytest.raises(ValueError, match="timeout_ms"):
            python.spec("", timeout_ms=bad)
    for bad in ({"cwd": "sub"}, {"timeout_ms": 600_001}, {"bindings": [Binding("class", {})]}):
        with pytest.raises(ValueError):
            await runtime.run(dataclasses.replace(spec, **bad))
    with pytest.raises(TypeError, match="resolve"):
        await runtime.run(RunRequest(program=spec.program))
    assert not (workspace / "ran").exists()


async def test_the_default_timeout_never_passes_the_cap(connect):
    runtime = (await connect(timeout_ms=2000, max_timeout_ms=1000)).runtime("python")
    assert runtime.timeout.default_ms == runtime.resolve(RunRequest(program="")).timeout_ms == 1000


async def test_program_sandbox_only_narrows_the_backends_policy(connect):
    programs = await open_programs(connect, "python", sandbox={"hide": ["~/notes"]}, program_sandbox={"network": False})
    for asked, mode in ((None, "workspace-write"), ("read-only", "read-only")):
        policy = programs.spec("", sandbox=asked).sandbox
        assert (policy.mode, policy.network, policy.hide) == (mode, False, ("~/notes",))


@pytest.mark.smoke
@both_languages
async def test_a_program_runs_in_its_folder_with_a_bare_environment(connect, language, host, workspace):
    programs = await open_programs(connect, language, env={"LISTED": "1", "OTHER": "2"}, program_env=["LISTED"])
    (workspace / "sub é").mkdir()
    host.chown(workspace)
    result = await programs.run(
        """
        import os, sys
        print("a", "b")
        return [os.getcwd(), sorted(os.environ), sys.stdin.read(), await lab.echo(x=1)]
        """,
        """
        console.log("a", "b");
        const stdin: string = (await import("node:fs")).readFileSync(0, "utf8");
        return [process.cwd(), Object.keys(process.env).sort(), stdin, await lab.echo({ x: 1 })];
        """,
        cwd="sub é",
    )
    assert (result.error, result.logs) == (None, ["a b"])
    assert result.value == [f"{workspace}/sub é", ["LISTED", "PATH", "TMPDIR"], "", {"x": 1}]
    assert (result.sandbox.mode, result.sandbox.denied) == ("workspace-write", False)
    assert result.sandbox.enforcement == programs.backend.sandbox.enforcement


@both_languages
async def test_runs_share_nothing_and_tell_null_from_no_value(programs):
    touch = (
        "import json; seen = hasattr(json, 'mark'); json.mark = 1; return seen",
        "const seen = 'mark' in JSON; JSON.mark = 1; return seen",
    )
    assert await asyncio.gather(*(programs.value(*touch) for _ in range(3))) == [False] * 3
    assert await programs.value("return None", "return null") is None
    for nothing in ("", "return"):
        result = await programs.run(nothing)
        assert (result.error, result.has_value, result.logs) == (None, False, [])
    assert await programs.value("\ufeff\r\nreturn '''é\r\n'''\r\n", "\ufeff\r\nreturn `é\r\n`\r\n") == "é\n"


@both_languages
async def test_logs_stream_from_every_source_before_the_end(programs):
    caller = contextvars.ContextVar("caller")
    caller.set("me")
    streamed, heard = [], asyncio.Event()

    def on_log(line):
        streamed.append((line, caller.get()))
        heard.set()

    programs.functions["heard"] = lambda _: heard.wait()
    result = await programs.run(
        r"""
        import os, subprocess, sys
        print("first")
        await lab.heard()
        os.write(2, b"\xf0\x9f")
        await lab.echo()
        os.write(2, b"\x98\x80\n")
        print("warning", file=sys.stderr)
        subprocess.run(["echo", "child"])
        print("no newline", end="")
        """,
        r"""
        const { writeSync } = require("node:fs");
        console.log("first");
        await lab.heard();
        writeSync(2, Buffer.from([0xf0, 0x9f]));
        await lab.echo();
        writeSync(2, Buffer.from([0x98, 0x80, 10]));
        console.warn("warning");
        require("node:child_process").execSync("echo child", { stdio: "inherit" });
        process.stdout.write("no newline");
        """,
        on_log=on_log,
    )
    assert result.error is None
    assert sorted(result.logs) == ["child", "first", "no newline", "warning", "😀"]
    assert streamed == [(line, "me") for line in result.logs]


@both_languages
async def test_many_lines_and_large_values_arrive_whole(programs):
    result = await programs.run(
        "for i in range(20_000): print(i)\nreturn await lab.echo('é' * 3_000_000)",
        "for (let i = 0; i < 20_000; i++) console.log(String(i));\nreturn await lab.echo('é'.repeat(3_000_000))",
    )
    assert result.logs == [str(number) for number in range(20_000)]
    assert result.value == "é" * 3_000_000


async def test_an_error_in_on_log_ends_the_run_and_reaches_the_caller(python):
    with pytest.raises(ZeroDivisionError):
        await python.run("print(1)\nwhile True: pass", on_log=lambda line: 1 / 0)
    await python.still_work()


@both_languages
async def test_closing_aborts_live_runs_and_refuses_more(programs):
    spec = programs.spec("await lab.hang()")
    running = asyncio.create_task(programs.runtime.run(spec))
    await programs.hanging.wait()
    await programs.runtime.aclose()
    assert (await running).error.kind == "abort"
    with pytest.raises(ClosedError):
        programs.spec("")
    with pytest.raises(ClosedError):
        await programs.runtime.run(spec)
