"""A write gives the old content or the new, and nothing else."""

import asyncio
import os
import signal
import subprocess

import pytest

import ptc_ssh
from remote_bootstrap.files import staging
from tests.support.files import Link, fails_with, mode_of, snapshot
from tests.support.relay import Relay

MIB = 1024 * 1024


async def test_guards(fs, put, workspace):
    put({"file": "one", "dangling": Link("nowhere")})
    path = workspace / "file"
    first, status = (await fs.stat("file")).version, path.stat()
    await asyncio.sleep(0.02)  # Some kernels keep times only to the tick.
    path.write_text("two")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    with fails_with("FS_STALE_VERSION"):
        await fs.write_text("file", "three", if_version=first)
    with fails_with("FS_STALE_VERSION"):
        await fs.edit("file", "not there", "x", if_version=first)
    for name in ("file", "dangling"):
        with pytest.raises(FileExistsError):
            await fs.write_text(name, "three", if_absent=True)
    assert snapshot(workspace) == {"file": b"two", "dangling": "nowhere"}

    edited = await fs.edit("file", "two", "2 2", if_version=(await fs.stat("file")).version)
    edited = await fs.edit("file", "2", "3", replace_all=True, if_version=edited.version)
    assert (edited.replacements, path.read_text()) == (2, "3 3")

    racers = [fs.write_text("file", str(number), if_version=edited.version) for number in range(8)]
    outcomes = await asyncio.gather(*racers, return_exceptions=True)
    (winner,) = (number for number, outcome in enumerate(outcomes) if isinstance(outcome, str))
    assert path.read_text() == str(winner)
    assert [getattr(outcome, "code", None) for outcome in outcomes].count("FS_STALE_VERSION") == 7

    path.unlink()
    with fails_with("FS_STALE_VERSION", "deleted"):
        await fs.write_text("file", "back", if_version=outcomes[winner])
    assert not path.exists()


async def test_concurrent_edits_of_one_file_all_land(fs, put, workspace):
    put({"file": "".join(f"<{number}>" for number in range(20))})
    await asyncio.gather(*(fs.edit("file", f"<{number}>", "x") for number in range(20)))
    assert (workspace / "file").read_text() == "x" * 20


async def test_links_modes_and_attributes(backend, fs, put, workspace):
    put({"script": "a", "private": "a", "link": Link("script"), "first": "a", "dangling": Link("made/later")})
    (workspace / "script").chmod(0o755)
    (workspace / "private").chmod(0o600)
    os.setxattr(workspace / "private", "user.note", b"kept")
    os.link(workspace / "first", workspace / "second")
    for name in ("link", "private", "first"):
        await fs.edit(name, "a", "b")
    await fs.write_text("dangling", "through")
    assert snapshot(workspace) == {
        "script": b"b", "private": b"b", "link": "script", "first": b"b", "second": b"a",
        "dangling": "made/later", "made": None, "made/later": b"through",
    }  # fmt: skip
    assert (mode_of(workspace / "script"), mode_of(workspace / "private")) == (0o755, 0o600)
    assert os.getxattr(workspace / "private", "user.note") == b"kept"
    await backend.subprocess.run(["touch", "touched"])
    assert mode_of(workspace / "made/later") == mode_of(workspace / "touched")


def halfway(action):
    """A stream that is well under way on the host, since it has outrun the link's credit, when `action` runs."""

    async def chunks():
        for _ in range(48):
            yield bytes(MIB)
        await action()
        yield b"the rest"

    return chunks()


async def test_an_interrupted_write_leaves_the_old_content(backend, fs, put, workspace):
    put({"file": "old"})

    async def fail():
        raise RuntimeError("the source broke")

    with pytest.raises(RuntimeError, match="source broke"):
        await fs.write_stream("file", halfway(fail))

    async def cancel():
        writing.cancel()
        await asyncio.Future()

    writing = asyncio.create_task(fs.write_stream("file", halfway(cancel)))
    early = [asyncio.create_task(fs.write_text("new/file", "x")), asyncio.create_task(fs.edit("file", "old", "x"))]
    for task in early:
        task.cancel()
    outcomes = await asyncio.gather(writing, *early, return_exceptions=True)
    assert all(isinstance(outcome, asyncio.CancelledError) for outcome in outcomes)

    async def create():
        put({"raced": "theirs"})

    with pytest.raises(FileExistsError):
        await fs.write_stream("raced", halfway(create), if_absent=True)

    limit = ["prlimit", f"--pid={backend.link.host.pid}", f"--fsize={MIB}"]
    await backend.subprocess.run(limit, sandbox="danger-full-access")
    with pytest.raises(OSError, match="too large"):
        await fs.write_bytes("file", bytes(50 * MIB))
    assert snapshot(workspace) == {"file": b"old", "raced": b"theirs"}


async def test_a_killed_helper_leaves_no_stray_file(backend, fs, put, workspace):
    put({"file": "old"})

    async def kill():
        os.kill(backend.link.host.pid, signal.SIGKILL)

    with pytest.raises(ptc_ssh.LinkLostError):
        await fs.write_stream("file", halfway(kill))
    assert snapshot(workspace) == {"file": b"old"}
    assert await fs.read_text("file") == "old"


@pytest.mark.once
async def test_a_write_carries_on_after_the_link_is_cut(connect, host, put, workspace):
    put({"file": "old"})
    with Relay(host.port) as relay:
        backend = await connect(ssh_config=relay.ssh_config(host))

        async def cut():
            relay.cut()
            assert snapshot(workspace) == {"file": b"old"}

        await backend.fs.write_stream("file", halfway(cut))
        await backend.aclose()
    assert snapshot(workspace) == {"file": bytes(48 * MIB) + b"the rest"}


@pytest.mark.once
async def test_a_write_past_the_limit_on_file_size_leaves_the_old_content(backend, put, workspace, host):
    put({"file": "old"})
    limit = ["prlimit", f"--pid={backend.link.host.pid}", f"--fsize={MIB}"]
    subprocess.run(limit, user=host.uid, group=host.gid, check=True)
    with pytest.raises(OSError, match="File too large"):
        await backend.fs.write_bytes("file", bytes(2 * MIB))
    assert snapshot(workspace) == {"file": b"old"}


@pytest.mark.root
async def test_a_full_disk_and_a_move_between_disks(connect, put, workspace, tmp_path):
    small = put({"small": None, "tree/a": "a", "tree/link": Link("a"), "big": bytes(2 * MIB)}) / "small"
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "none", small], check=True)
    try:
        put({"small/file": "old"})
        backend = await connect()
        for attempt in (
            backend.fs.write_bytes("small/file", bytes(2 * MIB)),
            backend.fs.upload(workspace / "big", "small/file"),
            backend.fs.download("big", small / "file"),
        ):
            with pytest.raises(OSError, match=r"No space left on device.*small/file"):
                await attempt
        with pytest.raises(OSError, match="No space left"):
            await backend.fs.move("big", "small/file")
        async with ptc_ssh.Session(backend) as session:
            reply = await session.call("write", {"file_path": "small/new", "content": "x" * 2 * MIB})
        assert reply.error.code == "FS_IO_ERROR" and "free some space" in reply.text

        await backend.fs.move("tree", "small/tree")
        assert snapshot(small) == {"file": b"old", "tree": None, "tree/a": b"a", "tree/link": "a"}
        assert sorted(os.listdir(workspace)) == ["big", "small"]
    finally:
        subprocess.run(["umount", "--lazy", small], check=True)


def test_staging_where_files_cannot_be_nameless(tmp_path, monkeypatch):
    monkeypatch.setattr(staging, "_NAMELESS", 0)
    folder = os.open(tmp_path, os.O_RDONLY)

    def write(data, replace):
        with staging.Staged(folder) as staged:
            staged.write(data)
            staged.publish("file", replace=replace)

    try:
        write(b"first", replace=False)
        with pytest.raises(FileExistsError):
            write(b"second", replace=False)
        assert snapshot(tmp_path) == {"file": b"first"}
        write(b"third", replace=True)
        assert snapshot(tmp_path) == {"file": b"third"}
    finally:
        os.close(folder)
