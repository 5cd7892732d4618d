import asyncio
import os
import shutil
import stat

import pytest

from ptc_ssh import SandboxUnavailableError
from tests.support.confined import ALL_WAYS, output, program, put, readers_of, sh, succeeds, writers_of

pytestmark = pytest.mark.both_sandboxes


@pytest.mark.smoke
async def test_each_mode_binds_commands_programs_and_files_alike(connect, combination, host, workspace):
    elsewhere = host.new_workspace() / "file"
    backend = await connect()
    assert backend.sandbox.backend == combination.sandbox
    assert await writers_of(backend, workspace / "file") == ALL_WAYS
    assert await writers_of(backend, elsewhere) == set()
    denied = await sh(backend, f"touch {elsewhere}")
    assert denied.sandbox.denied and "sandbox.writable" in denied.sandbox.advice

    reader = await connect(sandbox="read-only")
    assert await writers_of(reader, workspace / "file") == set()
    assert await readers_of(reader, workspace / "file", "\n\n") == ALL_WAYS
    assert await succeeds(reader, "echo > /dev/null")

    assert await succeeds(backend, f"touch {elsewhere}", sandbox="danger-full-access")
    assert not await succeeds(backend, f"echo >> {elsewhere}")


async def test_a_failure_is_blamed_on_the_right_setting_or_on_none(connect, host, workspace):
    put(host, workspace / "plain.sh", "true")
    unreadable = host.new_workspace() / "unreadable"
    put(host, unreadable, "dummy")
    unreadable.chmod(0)
    backend = await connect(sandbox={"network": False})
    for command in ("./plain.sh", f"cat {unreadable}"):
        done = await sh(backend, command)
        assert "Permission denied" in done.stderr.text and not done.sandbox.denied
    assert not (await program(backend, f"open('{unreadable}')")).sandbox.denied
    assert "sandbox.writable" in (await program(backend, f"open('{unreadable}2', 'w')")).sandbox.advice
    ssh = await sh(backend, "echo 'git@example: Permission denied (publickey).' >&2; false")
    assert "forward_agent" in ssh.sandbox.advice
    if backend.sandbox.backend == "landlock":
        assert "sandbox.network" in (await program(backend, "import socket; socket.socket()")).sandbox.advice


async def test_tmp_is_the_real_one_and_extra_roots_are_writable(connect, host):
    extra = host.new_workspace()
    backend = await connect(sandbox={"writable": [str(extra)]})
    assert await writers_of(backend, extra / "file") == ALL_WAYS
    path = await output(backend, "f=$(mktemp); echo shared > $f; echo $f")
    assert await readers_of(backend, path, "shared\n") == ALL_WAYS
    os.unlink(path)


async def test_a_link_in_the_workspace_gives_no_way_out(backend, host, workspace):
    target = host.new_workspace() / "file"
    put(host, target, "kept")
    await output(backend, f"ln -s {target} link")
    assert await writers_of(backend, workspace / "link") == set()
    assert not await succeeds(backend, f"ln {target} hard")
    assert target.read_text() == "kept"


async def test_gaps_are_told_before_anything_runs(backend, combination, host, home):
    facts = backend.sandbox
    assert facts.enforcement == ("partial" if facts.gaps else "full")
    if combination.sandbox == "landlock":
        assert any("modes and times" in gap for gap in facts.gaps)
    outside = host.new_workspace()
    put(host, home / ".aws/config", "dummy")
    for gap, attempt in {"modes and times": f"chmod 700 {outside}", "can be listed": "ls ~/.aws | grep config"}.items():
        assert await succeeds(backend, attempt) == any(gap in told for told in facts.gaps)
    assert (await program(backend, "pass")).sandbox == facts


async def test_a_restriction_that_arises_later_holds_for_the_very_next_command(connect, combination, host, workspace):
    backend = await connect(sandbox={"hide": ["secret"]})
    assert await succeeds(backend, "true")
    put(host, workspace / "secret/key", "dummy")
    command = "cat secret/key; echo once >> ran"
    if combination.sandbox == "landlock":
        with pytest.raises(SandboxUnavailableError, match="cannot hide"):
            await sh(backend, command)
        shutil.rmtree(workspace / "secret")
    assert (await sh(backend, command)).stdout.text == ""
    assert (workspace / "ran").read_text() == "once\n"


@pytest.mark.parametrize("padding", [0, 1_000_000])
async def test_a_warm_process_runs_nothing_until_its_sandbox_is_current(backend, host, home, workspace, padding):
    await program(backend, "pass")
    await asyncio.sleep(0.2)
    put(host, home / ".aws/credentials", "dummy")
    put(host, host.new_workspace() / "file", "so that Landlock's rules change")
    source = f"open('ran', 'a').write('once')\nreturn open('{home}/.aws/credentials').read()\n" + "#" * padding
    assert (await program(backend, source)).error.kind == "exception"
    assert (workspace / "ran").read_text() == "once"


async def test_a_restriction_of_the_users_is_held_or_refused(connect, combination, host, workspace):
    put(host, workspace / "secret/key", "dummy")
    backend = await connect(sandbox={"hide": ["secret"]})
    if combination.sandbox == "landlock":
        with pytest.raises(SandboxUnavailableError, match="cannot hide"):
            await sh(backend, "true")
    else:
        assert await readers_of(backend, workspace / "secret/key", "dummy") == set()
        assert not await succeeds(backend, "mv secret moved")


@pytest.mark.root
async def test_a_device_is_there_only_when_granted(connect, host):
    device = f"/dev/{host.user}-zero"
    os.mknod(device, stat.S_IFCHR, os.makedev(1, 5))
    try:
        os.chmod(device, 0o666)
        assert not await succeeds(await connect(), f"head -c1 {device}")
        assert await succeeds(await connect(sandbox={"devices": [device[:-1] + "*"]}), f"head -c1 {device}")
    finally:
        os.unlink(device)
