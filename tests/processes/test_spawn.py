import asyncio
import os
import signal

import anyio
import pytest

import ptc_ssh
from ptc_ssh.errors import ClosedError
from ptc_ssh.services.process_types import Collect
from tests.support.commands import STUBBORN_TREE, read_all, read_until, sh, sleepers, spec
from tests.support.host import Host
from tests.support.waiting import eventually


@pytest.mark.smoke
async def test_pipes_carry_a_conversation(backend):
    script = 'while read -r line; do echo "got $line"; done; echo $$ >&2; exit 4'
    async with backend.subprocess.spawn(spec(script, stdin="pipe", stderr=Collect(100))) as process:
        for word in b"one", b"two":
            await process.stdin.send(word + b"\n")
            assert await read_until(process.stdout, b"\n") == b"got " + word + b"\n"
        await process.stdin.aclose()
        assert (await process.wait()).exit_code == 4
        assert (await process.result()).stderr.text == f"{process.pid}\n"
        with pytest.raises(anyio.EndOfStream):
            await process.stdout.receive()
        with pytest.raises(anyio.ClosedResourceError):
            await process.stdin.send(b"late")
    with pytest.raises(ClosedError):
        await process.send_signal("SIGTERM")


async def test_data_ignore_and_inherit(backend, capfd):
    modes = {"stdin": b"given", "stdout": "inherit", "stderr": "ignore"}
    async with backend.subprocess.spawn(spec("cat; echo lost >&2", **modes)) as process:
        assert (process.stdin, process.stdout, process.stderr, process.control) == (None,) * 4
        await process.wait()
    assert capfd.readouterr() == ("given", "")

    async with backend.subprocess.spawn(spec("seq 1000", stdout=Collect(9, spill=False))) as process:
        tail = (await process.result()).stdout
    assert (tail.data, tail.truncated, tail.spill_path) == (b"999\n1000\n", True, None)


async def test_what_cannot_start_raises(backend):
    for fields, error in [
        ({"argv": ["no-such-program"]}, FileNotFoundError),
        ({"argv": ["/etc/passwd"]}, PermissionError),
        ({"cwd": "gone"}, FileNotFoundError),
        ({"stdin": "text"}, ValueError),
        ({"stdout": "collect"}, ValueError),
    ]:
        with pytest.raises(error):
            async with backend.subprocess.spawn(spec("true", **fields)):
                pass


@pytest.mark.both_sandboxes
async def test_the_control_descriptor_is_binary_and_half_closes(backend):
    data = os.urandom(128 * 1024)
    # The reply comes only after the end of the input, so the other direction must still be open then.
    script = 'echo out; echo err >&2; data=$(base64 <&7); echo "$data" | base64 -d >&7'
    async with backend.subprocess.spawn(spec(script, stderr="pipe", control=True), sandbox="read-only") as process:
        await process.control.send(data)
        await process.control.send_eof()
        assert await read_all(process.control) == data
        assert (await read_all(process.stdout), await read_all(process.stderr)) == (b"out\n", b"err\n")


async def test_an_unread_flood_holds_up_nothing_else(backend):
    async with backend.subprocess.spawn(spec("yes & cat <&7 >&7", control=True)) as process:
        await asyncio.sleep(0.2)
        await process.control.send(b"ping")
        assert await process.control.receive() == b"ping"
        assert (await backend.fs.stat(".")) is not None
        await process.terminate()
        assert (await process.wait()).signal == "SIGTERM"


async def test_terminate_reaches_survivors_of_a_leader_that_has_gone(backend, mark):
    script = STUBBORN_TREE.format(mark=mark).replace("wait\n", "")
    async with backend.subprocess.spawn(spec(script)) as process:
        assert await read_all(process.stdout) == b"ready\n"
        assert (await process.wait()).exit_code == 0
        await eventually(lambda: len(sleepers(mark)) == 3)
        assert not await process.wait_for_tree(50)
        await process.terminate()
        assert not sleepers(mark)
        assert await process.wait_for_tree(0)
        await process.terminate()


async def test_leaving_the_block_ends_the_tree(backend, mark):
    async with backend.subprocess.spawn(spec(STUBBORN_TREE.format(mark=mark))):
        await eventually(lambda: len(sleepers(mark)) == 3)
    assert not sleepers(mark)

    async with backend.subprocess.spawn(spec(f"sleep {mark} >&- &")) as process:
        await process.result()
        await eventually(lambda: sleepers(mark))
    assert not sleepers(mark)

    with anyio.CancelScope() as scope:
        async with backend.subprocess.spawn(spec(STUBBORN_TREE.format(mark=mark))) as process:
            await eventually(lambda: len(sleepers(mark)) == 3)
            scope.cancel()
            await process.wait()
    assert not sleepers(mark)


async def test_a_wait_that_is_cancelled_can_be_repeated(backend):
    async with backend.subprocess.spawn(spec("trap 'exit 9' USR1; echo ready; sleep 60 & wait")) as process:
        await read_until(process.stdout, b"ready")
        with anyio.move_on_after(0.02):
            await process.wait()
        await process.send_signal(signal.SIGUSR1)
        assert [ended.exit_code for ended in await asyncio.gather(process.wait(), process.wait())] == [9, 9]


async def test_a_process_can_outlive_its_handle_and_the_backend(backend, mark):
    async with backend.subprocess.spawn(spec(f"exec sleep {mark}", stdout="ignore", outlive=True)):
        await eventually(lambda: sleepers(mark))
    await backend.aclose()
    (survivor,) = sleepers(mark)
    survivor.kill()


@pytest.mark.once
async def test_fifty_commands_and_a_large_download_share_one_channel(mark):
    with Host(sshd_config=["MaxSessions 1"]) as host:
        async with ptc_ssh.connect(host.target(host.new_workspace()), ssh_config=host.ssh_config) as backend:

            async def download():
                async with backend.subprocess.spawn(spec("head -c 50000000 /dev/zero")) as process:
                    return sum([len(chunk) async for chunk in process.stdout])

            run = backend.subprocess.run
            doomed = asyncio.create_task(run(["sleep", mark]))
            work = asyncio.gather(download(), *(run(sh(f"sleep 0.3; echo {n}")) for n in range(50)))
            await eventually(lambda: sleepers(mark))
            doomed.cancel()
            await asyncio.wait([doomed])
            assert not sleepers(mark)
            size, *results = await work
    assert size == 50_000_000
    assert [done.stdout.text for done in results] == [f"{n}\n" for n in range(50)]


@pytest.mark.both_sandboxes
async def test_a_terminal_can_be_typed_into_resized_and_interrupted(backend, mark):
    argv, env = ["bash", "--norc", "-i"], {"PS1": "<$?>", "HISTFILE": ""}
    async with backend.subprocess.spawn_terminal(argv, env=env, rows=30, columns=100) as terminal:
        await terminal.write("stty size; tty; echo $TERM\r")
        assert b"30 100\r\n/dev/pts/" in await read_until(terminal.output, b"xterm-256color")
        await terminal.resize(rows=10, columns=77)
        await terminal.write(f"stty size; sleep {mark}\r")
        await read_until(terminal.output, b"10 77")
        await eventually(lambda: sleepers(mark))
        assert await terminal.signal_foreground("SIGINT") != terminal.pid
        await read_until(terminal.output, b"<130>")
        await terminal.write("echo bye-$((1+1)); exit 5\r")
        assert b"bye-2" in await read_all(terminal.output)
        assert (await terminal.wait()).exit_code == 5
        with pytest.raises(ptc_ssh.OperationError, match="exited"):
            await terminal.resize(rows=1, columns=1)

    async with backend.subprocess.spawn_terminal(argv, env=env) as terminal:
        await terminal.write(f"setsid sleep {mark} & sleep {mark}\r")
        await eventually(lambda: len(sleepers(mark)) == 2)
    assert not sleepers(mark)
