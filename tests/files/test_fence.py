"""The file service holds the sandbox's rules by itself."""

import asyncio
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from remote_bootstrap.files import nofollow
from tests.support.files import Link, build, fails_with, snapshot

DENIED = "FS_SANDBOX_DENIED"


def changes(fs, path, local, **options):
    """Every way to create or change `path`, not yet started."""
    return [
        lambda: fs.write_text(path, "x", **options),
        lambda: fs.edit(path, "old", "x", **options),
        lambda: fs.remove(path, **options),
        lambda: fs.move(path, "moved", **options),
        lambda: fs.move("own", path, **options),
        lambda: fs.copy("own", path, **options),
        lambda: fs.upload(local, path, **options),
    ]


async def assert_all_denied(attempts):
    for attempt in attempts:
        with fails_with(DENIED):
            await attempt()


async def test_writes_stay_inside_the_writable_roots(fs, put, workspace, outside):
    put({"file": "old"}, outside)
    put({"own": "old", "other": "old", "out": Link(str(outside)), "to-file": Link(str(outside / "file"))})
    before = snapshot(workspace)
    for path in (outside / "file", f"../{outside.name}/file", "out/file", "out/new/file"):
        await assert_all_denied(changes(fs, path, __file__))
    await assert_all_denied([lambda: fs.mkdir("out/new"), lambda: fs.mkdir("new", sandbox="read-only")])
    with pytest.raises(PermissionError, match=r"sandbox\.writable"):
        await fs.write_text("to-file", "x")
    await assert_all_denied(changes(fs, "other", __file__, sandbox="read-only"))
    assert await fs.read_text("out/file", sandbox="read-only") == "old"
    assert (snapshot(workspace), snapshot(outside)) == (before, {"file": b"old"})

    await fs.write_text("out/file", "wider", sandbox="danger-full-access")
    with fails_with(DENIED):
        await fs.write_text("out/file", "x")
    assert snapshot(outside) == {"file": b"wider"}

    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        await fs.write_text(put({}, Path(scratch)) / "file", "x")
        assert snapshot(scratch) == {"file": b"x"}


async def test_what_the_sandbox_hides_stays_hidden(connect, put, workspace, tmp_path):
    put({"own": "x", "tree/open": "key", "tree/vault/key": "key", "tree/token": "key", "link": Link("tree/vault/key")})
    before = snapshot(workspace)
    fs = (await connect(sandbox={"hide": ["tree/vault", "tree/token"]})).fs
    for path in ("tree/vault/key", "tree/vault/absent", "tree/vault", "tree/token", "link"):
        looks = [fs.read_bytes, fs.stat, fs.list_dir, fs.resolve]
        await assert_all_denied(lambda look=look, path=path: look(path) for look in looks)
        await assert_all_denied([lambda p=path: fs.download(p, tmp_path / "x"), lambda p=path: fs.grep("key", p)])
    await assert_all_denied(changes(fs, "tree/token", __file__))
    await assert_all_denied(
        [
            lambda: fs.move("tree", "moved"),
            lambda: fs.remove("tree"),
            lambda: fs.copy("tree/token", "copied"),
            lambda: fs.glob("tree/vault/*"),
            lambda: fs.upload(build(tmp_path / "up", {"vault/key": "mine"}), "tree"),
        ]
    )
    assert snapshot(workspace) == before

    assert [entry.name for entry in await fs.list_dir("tree")] == ["open"]
    assert [entry.type for entry in await fs.list_dir() if entry.name == "link"] == ["symlink"]
    await fs.copy("tree", "copy")
    await fs.download("tree", tmp_path / "down")
    assert snapshot(workspace / "copy") == snapshot(tmp_path / "down") == {"open": b"key"}


async def test_the_repositorys_hooks_and_config_are_protected(connect, put, workspace, tmp_path):
    subprocess.run(["git", "init", "-q", workspace], check=True)
    put({"own": "x"})
    fs = (await connect()).fs
    before = snapshot(workspace)
    for path in (".git/config", ".git/hooks/pre-commit", ".git/commondir"):
        await assert_all_denied(changes(fs, path, __file__))
    hooks = build(tmp_path, {".git/hooks/pre-commit": "x"})
    await assert_all_denied(
        [lambda: fs.move(".git", "x"), lambda: fs.remove(".git"), lambda: fs.upload(hooks, workspace)]
    )
    assert snapshot(workspace) == before
    await fs.write_text(".git/description", "allowed")


async def test_a_guarded_path_cannot_be_brought_in_with_its_folder(connect, put):
    put({"tree/key": "x", "link": Link("tree")})
    fs = (await connect(sandbox={"hide": ["later/key"]})).fs
    await assert_all_denied([lambda: fs.move("tree", "later"), lambda: fs.copy("link", "later")])


async def test_a_workspace_at_the_root_hides_as_much(connect, put, outside):
    put({"file": "secret"}, outside)
    fs = (await connect(workspace="/", sandbox={"mode": "read-only", "hide": [str(outside)]})).fs
    assert await fs.resolve(".") == "/"
    paths = f"{outside}/file", f"/{outside}/file", f"{outside}/file"[1:]
    await assert_all_denied(lambda path=path: fs.read_text(path) for path in paths)


async def test_a_workspace_that_becomes_a_link_is_checked_where_it_leads(connect, put, workspace, outside):
    put({"file": "secret"}, outside)
    fs = (await connect(sandbox={"hide": [str(outside)]})).fs
    assert await fs.list_dir() == []
    workspace.rmdir()
    workspace.symlink_to(outside)
    try:
        await assert_all_denied([lambda: fs.read_text("file"), lambda: fs.write_text("new", "x")])
    finally:
        workspace.unlink()
        workspace.mkdir()


async def test_a_link_swapped_in_above_the_workspace_gains_nothing(connect, put, workspace, outside):
    put({"project/file": "secret"}, outside)
    put({"parent/project/file": "own"})
    fs = (await connect(workspace=str(workspace / "parent/project"), sandbox={"hide": [str(outside)]})).fs
    assert await fs.read_text("file") == "own"
    (workspace / "parent").rename(workspace / "moved")
    (workspace / "parent").symlink_to(outside)
    for attempt in (lambda: fs.read_text("file"), fs.list_dir, lambda: fs.write_text("file", "x")):
        with pytest.raises(OSError):
            await attempt()
    assert (outside / "project/file").read_text() == "secret"


@pytest.mark.parametrize("kernel", ["with openat2", "without"])
def test_a_folder_is_never_opened_through_a_link(tmp_path, monkeypatch, kernel):
    if kernel == "without":
        monkeypatch.setattr(nofollow, "_open_at_once", lambda path: -1)
    build(tmp_path, {"réal/below/file": "", "link": Link("réal")})
    fd = nofollow.open_folder(f"{tmp_path}/réal/below")
    try:
        assert os.path.samestat(os.fstat(fd), os.stat(tmp_path / "réal/below")) and not os.get_inheritable(fd)
    finally:
        os.close(fd)
    for path in ("link", "link/below"):
        with pytest.raises(NotADirectoryError):
            nofollow.open_folder(f"{tmp_path}/{path}")


async def test_processes_are_not_served(backend, fs, put):
    put({"link": Link("/proc/self/environ")})
    pid = backend.link.host.pid
    threads = [f"/proc/{thread}/mem" for thread in os.listdir(f"/proc/{pid}/task")[:2]]
    own = [f"/proc/self/{name}" for name in ("mem", "environ", "status", "fd", "fd/0", "root/etc/passwd", "cwd/etc")]
    for mode in ("workspace-write", "danger-full-access"):
        for path in (*own, *threads, "link", "/proc/thread-self/status", "/dev/fd/0", f"/proc/{pid}/task"):
            with fails_with(DENIED):
                await fs.read_bytes(path, sandbox=mode)
    other = f"/proc/{os.getpid()}/status"
    with fails_with(DENIED):
        await fs.read_bytes(other)
    assert b"Pid:" in await fs.read_bytes(other, sandbox="danger-full-access")
    assert not [entry for entry in await fs.list_dir("/proc") if entry.name.isdigit()]


SWAPPER = """
import ctypes
swap = ctypes.CDLL(None).renameat2
print("ready", flush=True)
while True:
    swap(-100, b"folder", -100, b"link", 2)
"""


async def test_a_link_swapped_in_gains_nothing(connect, put, workspace, outside):
    put({"file": "secret"}, outside)
    put({"folder/file": "own", "link": Link(str(outside))})
    fs = (await connect(sandbox={"hide": [str(outside)]})).fs
    seen = set()
    with subprocess.Popen([sys.executable, "-c", SWAPPER], cwd=workspace, stdout=subprocess.PIPE) as swapper:
        try:
            swapper.stdout.readline()
            for _ in range(60):
                attempts = [fs.write_text("folder/file", "own"), *(fs.read_text("folder/file") for _ in range(8))]
                seen.update(map(repr, (await asyncio.gather(*attempts, return_exceptions=True))[1:]))
        finally:
            swapper.kill()
    assert "'own'" in seen and len(seen) > 1 and "'secret'" not in seen
    assert snapshot(outside) == {"file": b"secret"}
