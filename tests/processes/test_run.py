import asyncio
import os
import shutil
import stat
from pathlib import Path

import psutil
import pytest

from tests.support.commands import STUBBORN_TREE, sh, sleepers
from tests.support.waiting import eventually


@pytest.mark.smoke
async def test_every_ending_is_a_result(backend):
    run = backend.subprocess.run
    done = await run(sh("echo out; echo err >&2; exit 3"))
    assert (done.exit_code, done.signal, done.timed_out) == (3, None, False)
    assert (done.stdout.text, done.stderr.data, done.stdout.truncated) == ("out\n", b"err\n", False)
    assert (done.sandbox.mode, done.sandbox.denied) == ("workspace-write", False)

    done = await run(sh("kill -KILL $$"))
    assert (done.exit_code, done.signal, done.status) == (None, "SIGKILL", 137)
    done = await run(["no-such-program"])
    assert (done.exit_code, done.stderr.text) == (127, "no-such-program: command not found\n")
    assert (await run(["/etc/passwd"])).exit_code == 126


async def test_arguments_arrive_verbatim(backend):
    words = ["$HOME", "*", "a b", "", "'\"; `id`", "\n", r"\xff", "é", b"\xff\xfe"]
    done = await backend.subprocess.run(["printf", r"%s\0", *words])
    assert done.stdout.data.split(b"\0")[:-1] == [os.fsencode(word) for word in words]


@pytest.mark.once
async def test_misuse_is_refused_before_anything_runs(backend):
    run = backend.subprocess.run
    with pytest.raises(TypeError, match="sh"):
        await run("echo hi")
    for argv in [], [""], ["echo", "a\0b"]:
        with pytest.raises(ValueError):
            await run(argv)
    for options in {"env": {"A=B": "c"}}, {"timeout_ms": -1}, {"timeout_ms": float("nan")}, {"max_bytes": 0}:
        with pytest.raises(ValueError):
            await run(["true"], **options)
    with pytest.raises(OSError, match="too long"):
        await run(["true", "x" * 200_000])


async def test_the_directory_is_the_hosts(backend, host, workspace):
    run = backend.subprocess.run
    await run(["mkdir", "sub"])
    for cwd, expected in (None, workspace), ("sub", workspace / "sub"), ("~", host.home), (Path("/usr"), "/usr"):
        assert (await run(["pwd"], cwd=cwd)).stdout.text == f"{expected}\n"
    with pytest.raises(FileNotFoundError, match="gone"):
        await run(["true"], cwd="gone")
    with pytest.raises(NotADirectoryError):
        await run(["true"], cwd="/etc/passwd")


async def test_a_workspace_that_vanishes_is_reported_and_not_made_again(backend, workspace):
    assert not (await backend.subprocess.run(["true"])).workspace_gone
    task = asyncio.create_task(
        backend.subprocess.run(sh("touch began; while [ -e began ]; do sleep 0.02; done; sleep 0.1"))
    )
    await eventually((workspace / "began").exists)
    shutil.rmtree(workspace)
    assert (await task).workspace_gone
    with pytest.raises(FileNotFoundError):
        await backend.subprocess.run(["true"])
    assert not workspace.exists()


async def test_stdin(backend):
    run = backend.subprocess.run
    assert (await run(["cat"])).stdout.data == b""
    data = os.urandom(9_000_000)
    assert (await run(["cat"], input=data)).stdout.data == data
    assert (await run(["true"], input=data)).exit_code == 0
    assert (await run(sh("head -c 9000000 /dev/zero"), input=data)).stdout.total_bytes == 9_000_000


async def test_the_callers_environment_goes_over_the_scrubbed_one(connect, monkeypatch):
    monkeypatch.setenv("ONLY_ON_CLIENT", "1")
    backend = await connect(setup="export MY_TOKEN=a DSH_X=b PTC_X=c KEPT=d DOOMED=e")
    done = await backend.subprocess.run(["env"], env={"API_KEY": "given", "DOOMED": None, "NEVER_SET": None})
    variables = dict(line.partition("=")[::2] for line in done.stdout.text.splitlines())
    assert (variables["KEPT"], variables["API_KEY"]) == ("d", "given")
    assert not {"MY_TOKEN", "DSH_X", "PTC_X", "DOOMED", "NEVER_SET"} & set(variables)
    assert "ONLY_ON_CLIENT" not in variables or backend.config.kind == "local"
    assert (await backend.subprocess.run(sh('echo "$API_KEY,$DOOMED"'))).stdout.text == ",e\n"


async def test_commands_take_text_as_utf8_where_the_login_names_no_locale(backend):
    assert (await backend.subprocess.run(["wc", "-m"], input="é")).stdout.text == "1\n"


async def test_resolve_executable(backend, workspace):
    resolve = backend.subprocess.resolve_executable
    await backend.subprocess.run(sh("mkdir bin bin/folder; touch bin/tool bin/plain; chmod +x bin/tool"))
    env = {"PATH": f"{workspace}/bin"}
    assert await resolve("tool", env=env) == await resolve(workspace / "bin/tool") == f"{workspace}/bin/tool"
    assert (await resolve("sh")).endswith("/sh")
    for name in "plain", "folder", "sh", workspace / "bin/plain":
        with pytest.raises(FileNotFoundError):
            await resolve(name, env=env)
    for name in "", "bin/tool":
        with pytest.raises(ValueError, match="bare name"):
            await resolve(name)


@pytest.mark.both_sandboxes
async def test_overflow_keeps_the_tail_and_a_private_spill(connect):
    backend = await connect(max_spill_bytes=500_000)
    data = os.urandom(600_000)

    async def collect(size):
        return (await backend.subprocess.run(["cat"], input=data[:size], max_bytes=1000)).stdout

    whole = await collect(1000)
    assert (whole.data, whole.truncated, whole.spill_path) == (data[:1000], False, None)
    for size in 1001, 500_000, 600_000:
        cut = await collect(size)
        assert (cut.data, cut.truncated, cut.total_bytes) == (data[size - 1000 : size], True, size)
        assert cut.spill_bytes == min(size, 500_000)
        assert (await backend.subprocess.run(["cat", cut.spill_path])).stdout.data == data[: cut.spill_bytes]
    assert stat.S_IMODE(os.stat(cut.spill_path).st_mode) == 0o600
    await backend.aclose()
    await eventually(lambda: not os.path.exists(cut.spill_path))


async def test_bad_and_split_bytes(backend):
    done = await backend.subprocess.run(sh(r"printf '\xff\0\xf0\x9f'; sleep 0.05; printf '\x98\x80'"))
    assert (done.stdout.data, done.stdout.text) == (b"\xff\0\xf0\x9f\x98\x80", "\ufffd\0😀")
    assert (await backend.subprocess.run(["printf", "😀😀"], max_bytes=6)).stdout.text == "😀"


async def test_what_a_command_leaves_running_lasts_until_the_backend_closes(backend, workspace, mark):
    daemon = f"until [ -e go ]; do sleep 0.01; done; head -c 3000000 /dev/zero && touch wrote; exec sleep {mark}"
    done = await backend.subprocess.run(sh(f"({daemon}) & echo started"))
    assert done.stdout.text == "started\n"
    (workspace / "go").touch()
    await eventually(lambda: sleepers(mark))
    assert (workspace / "wrote").exists()
    await backend.aclose()
    await eventually(lambda: not sleepers(mark))


async def test_output_that_a_filter_passes_on_just_after_the_exit_is_kept(backend):
    done = await backend.subprocess.run(sh("echo late > >(sleep 0.02; cat)"))
    assert done.stdout.text == "late\n"


@pytest.mark.both_sandboxes
async def test_a_command_can_ask_to_outlive_the_backend(backend, mark):
    await backend.subprocess.run(sh(f"setsid sleep {mark} >/dev/null 2>&1 &"), outlive=True)
    await eventually(lambda: sleepers(mark))
    await backend.aclose()
    (survivor,) = sleepers(mark)
    survivor.kill()


@pytest.mark.smoke
async def test_timeout_and_cancellation_end_the_whole_tree_and_nothing_else(connect, mark):
    run = (await connect(grace_ms=100)).subprocess.run
    unrelated = asyncio.create_task(run(sh("until [ -e go ]; do sleep 0.02; done")))

    done = await run(sh(STUBBORN_TREE.format(mark=mark)), timeout_ms=500)
    assert (done.timed_out, done.signal, done.stdout.text) == (True, "SIGKILL", "ready\n")
    assert not sleepers(mark)

    task = asyncio.create_task(run(sh(STUBBORN_TREE.format(mark=mark))))
    await eventually(lambda: len(sleepers(mark)) == 3)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert not sleepers(mark)

    await run(["touch", "go"])
    assert (await unrelated).exit_code == 0


async def test_timing_out_is_independent_of_the_exit_code(backend):
    done = await backend.subprocess.run(sh("trap 'echo bye; exit 0' TERM; sleep 60 & wait"), timeout_ms=300)
    assert (done.timed_out, done.exit_code, done.stdout.text) == (True, 0, "bye\n")


@pytest.mark.once
async def test_endless_output_is_stopped_in_flat_memory(connect):
    backend = await connect(max_spill_bytes=1_000_000)
    done = await backend.subprocess.run(["yes"], timeout_ms=700, max_bytes=1000)
    assert done.timed_out and done.stdout.total_bytes > 20_000_000 and len(done.stdout.data) == 1000
    assert psutil.Process(backend.link.host.pid).memory_info().rss < 40 * 2**20


@pytest.mark.full
@pytest.mark.once
async def test_a_thousand_commands_at_once(backend):
    results = await asyncio.gather(*(backend.subprocess.run(sh(f"sleep 2; echo {n}")) for n in range(1000)))
    assert [done.stdout.text for done in results] == [f"{n}\n" for n in range(1000)]


async def test_a_denial_names_the_setting(backend):
    done = await backend.subprocess.run(sh("echo x > ~/outside"))
    assert done.sandbox.denied and "sandbox.writable" in done.sandbox.advice
    assert (await backend.subprocess.run(["touch", "new"], sandbox="read-only")).sandbox.denied
