"""Uploads and downloads, through the library and the CLI."""

import asyncio
import os
import pty
import subprocess

import pytest

from remote_bootstrap.files.parcels import BATCH, Channel
from tests.support.files import Link, build, mode_of, snapshot

TREE = {
    "big": os.urandom(3_000_000),
    "empty": "",
    "hollow": None,
    "bin/run": "#!/bin/sh\n",
    "bin/link": Link("../big"),
    "caf\udce9/new\nline": "odd",
    **{f"many/{number // 100}/{number}": str(number) for number in range(600)},
}


@pytest.fixture(params=["upload", "download"])
def way(request, fs, host, workspace, tmp_path):
    """A transfer in either direction, with the folders that it goes from and to."""
    here, there = (tmp_path, workspace) if request.param == "upload" else (workspace, tmp_path)

    async def transfer(source, destination, **options):
        host.chown(workspace)
        return await getattr(fs, request.param)(f"{here}/{source}", f"{there}/{destination}", **options)

    return transfer, here, there


@pytest.mark.smoke
async def test_a_tree_moves_and_then_only_what_changed(way):
    transfer, here, there = way
    source, copy = build(here / "tree", TREE), there / "deep/copy"
    (source / "bin/run").chmod(0o755)
    reports = []
    first = await transfer("tree", "deep/copy", progress=reports.append)
    assert snapshot(copy) == snapshot(source)
    assert (first.files, first.unchanged, first.skipped) == (605, 0, ())
    assert mode_of(copy / "bin/run") & 0o100 and not mode_of(copy / "big") & 0o111
    assert reports[0].bytes < reports[-1].bytes == reports[-1].total_bytes == first.bytes > 3_000_000

    again = await transfer("tree", "deep/copy")
    assert (again.files, again.unchanged, again.bytes) == (0, 605, 0)

    build(source, {"many/0/1": "X", "added": "new"})
    (source / "empty").chmod(0o755)
    build(copy, {"extra": "stays"})
    assert (await transfer("tree", "deep/copy")).files == 3
    assert snapshot(copy) == snapshot(source) | {"extra": b"stays"}
    assert mode_of(copy / "empty") & 0o100


async def test_answers_keep_to_their_batches_when_some_files_go_early(way, monkeypatch):
    monkeypatch.setattr(Channel, "has_input", True)
    transfer, here, there = way
    names = [f"{number // 100}/{number}" for number in range(5 * BATCH + 1)]
    source = build(here / "tree", dict.fromkeys(names, "old"))
    assert (await transfer("tree", "copy")).files == len(names)
    build(source, dict.fromkeys(names[::7], "newer"))
    assert (await transfer("tree", "copy")).files == len(names[::7])
    assert snapshot(there / "copy") == snapshot(source)


async def test_where_the_copy_goes(way):
    transfer, here, there = way
    build(here, {"file": "f", "tree/a": "a", "link": Link("tree")})
    build(there, {"folder": None, "target": "old", "through": Link("target")})
    for source, destination in [
        ("file", "renamed"), ("file", "folder"), ("file", "made/"), ("file", "through"),
        ("tree", "folder"), ("tree", "inside/"), ("tree", "."), ("tree/", "contents/"), ("link", "followed"),
    ]:  # fmt: skip
        await transfer(source, destination)
    assert {path for path, content in snapshot(there).items() if isinstance(content, bytes)} == {
        "renamed", "folder/file", "made/file", "target",
        "folder/a", "inside/tree/a", "tree/a", "contents/a", "followed/a",
    }  # fmt: skip
    assert (there / "target").read_text() == "f"
    assert (await transfer("file", "renamed")).unchanged == 1


async def test_what_is_there_keeps_its_modes_and_is_never_followed(way):
    transfer, here, there = way
    build(here, {"tree/sub/private": "new", "tree/link": "new", "tree/node_modules/x": "", "tree/sub/a.o": ""})
    os.mkfifo(here / "tree/fifo")
    for path in ("tree", "tree/sub", "tree/sub/private"):
        (here / path).chmod(0o775 if path != "tree/sub/private" else 0o664)
    build(there, {"copy/sub/private": "old!", "copy/link": Link("../bystander"), "bystander": "old", "blocked": None})
    modes = {"copy": 0o700, "copy/sub": 0o700, "copy/sub/private": 0o600}
    for path, mode in modes.items():
        (there / path).chmod(mode)

    result = await transfer("tree", "copy", exclude=["node_modules/", "*.o"])
    assert result.skipped == ("fifo: not a file, folder or link",)
    assert snapshot(there / "copy") == {"sub": None, "sub/private": b"new", "link": b"new"}
    assert {path: mode_of(there / path) for path in modes} == modes
    assert (there / "bystander").read_text() == "old"

    (there / "blocked/sub").symlink_to("../copy")
    for source, destination, kind, culprit in [
        ("tree", "blocked", NotADirectoryError, "blocked/sub"),
        ("tree", "bystander", NotADirectoryError, "bystander"),
        ("missing", "never", FileNotFoundError, "missing"),
        ("tree/fifo", "never", OSError, "fifo"),
    ]:
        with pytest.raises(kind, match=culprit):
            await transfer(source, destination)
    assert not (there / "never").exists() and not (there / "copy/private").exists()


async def test_a_cancelled_transfer_leaves_the_old_content(way):
    transfer, here, there = way
    with open(here / "huge", "wb") as file:
        file.truncate(4 << 30)
    build(there, {"file": "old"})
    task = asyncio.create_task(transfer("huge", "file", progress=lambda now: now.bytes > 1 << 20 and task.cancel()))
    with pytest.raises(asyncio.CancelledError):
        await task
    assert snapshot(there) == {"file": b"old"}


async def test_a_download_leaves_out_links_that_lead_out_of_it(fs, put, tmp_path):
    safe = {"sub/up": Link(".."), "sub/near": Link("../sub/./file")}
    unsafe = {"absolute": Link("/etc"), "sub/far": Link("../.."), "chained": Link("sub/up/..")}
    put(safe | unsafe)
    result = await fs.download(".", tmp_path)
    assert snapshot(tmp_path) == {"sub": None} | safe
    assert sorted(line.partition(":")[0] for line in result.skipped) == sorted(unsafe)


def test_push_and_pull(cli, workspace, tmp_path):
    source = build(tmp_path / "project", {"a": "abc", "sub/b": "de", "junk.o": ""})
    pushed = cli("push", str(source), ".", "--exclude", "*.o")
    assert (pushed.returncode, pushed.stdout, pushed.stderr) == (0, "2 copied (5 bytes), 0 unchanged\n", "")

    controller, terminal = pty.openpty()
    with open(controller, "rb", buffering=0) as screen, open(terminal, "wb") as stderr:
        argv = cli.argv("pull", "project", str(tmp_path / "back"))
        subprocess.run(argv, env={**cli.env, "TERM": "xterm"}, stderr=stderr, stdout=subprocess.DEVNULL, check=True)
        assert b"5/5 bytes" in screen.read(65536)
    assert snapshot(tmp_path / "back") == snapshot(workspace / "project") == {"a": b"abc", "sub": None, "sub/b": b"de"}

    missing = cli("pull", "missing", str(tmp_path / "never"))
    assert missing.returncode == 1 and missing.stderr.count("\n") == 1 and "missing" in missing.stderr
