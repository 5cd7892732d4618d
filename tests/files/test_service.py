"""Reading, listing and rearranging through `backend.fs`."""

import errno
import os

import pytest

from tests.support.files import Link, fails_with, mode_of, snapshot


@pytest.mark.smoke
async def test_bytes_round_trip_whole_in_ranges_and_as_streams(fs, workspace):
    data = os.urandom(3_000_000) + bytes(range(256))
    version = await fs.write_bytes("deep/er/a.bin", data)
    assert (workspace / "deep/er/a.bin").read_bytes() == data
    assert (await fs.stat("deep/er/a.bin")).version == version
    assert await fs.read_bytes("deep/er/a.bin", max_bytes=len(data)) == data
    with fails_with("FS_TOO_LARGE"):
        await fs.read_bytes("deep/er/a.bin", max_bytes=len(data) - 1)
    assert await fs.read_range("deep/er/a.bin", 5, 700_000) == data[5:700_005]
    assert await fs.read_range("deep/er/a.bin", len(data) - 2, 10) == data[-2:]
    assert await fs.read_range("deep/er/a.bin", len(data) + 1, 10) == b""

    async with fs.read_stream("deep/er/a.bin", offset=1) as chunks:
        await fs.write_stream("copy.bin", chunks)
    assert (workspace / "copy.bin").read_bytes() == data[1:]
    async with fs.read_stream("copy.bin") as chunks:
        assert await anext(chunks)
    await fs.write_bytes("empty", b"")
    assert await fs.read_bytes("empty") == b""
    assert b"MemTotal" in await fs.read_bytes("/proc/meminfo")
    with fails_with("FS_TOO_LARGE"):
        await fs.read_bytes("/proc/meminfo", max_bytes=10)


async def test_misuse_is_refused_with_its_remedy(fs):
    for attempt, words in [
        (fs.write_bytes("a", "text"), "write_text"),
        (fs.write_stream("a", b"bytes"), "write_bytes"),
        (fs.read_range("a", 1.5, 2), "offset must be a whole number"),
        (fs.glob(None), "must be a str"),
        (fs.upload("", "."), "current folder"),
    ]:
        with pytest.raises((TypeError, ValueError), match=words):
            await attempt


async def test_failures_are_builtin_errors_that_name_the_path(fs, put, workspace):
    put({"file": "x", "dir": None, "nul": b"a\0b", "latin": b"caf\xe9", "secret": "x", "loop": Link("loop")})
    (workspace / "secret").chmod(0)
    os.mkfifo(workspace / "fifo")
    for operation, path, kind in [
        (fs.read_bytes, "missing", FileNotFoundError),
        (fs.read_text, "gone/missing", FileNotFoundError),
        (fs.read_text, "dir", IsADirectoryError),
        (fs.read_bytes, "file/below", NotADirectoryError),
        (fs.read_bytes, "secret", PermissionError),
        (fs.read_bytes, "fifo", OSError),
        (fs.read_bytes, "loop", OSError),
        (fs.list_dir, "file", NotADirectoryError),
        (fs.mkdir, "file", FileExistsError),
        (fs.mkdir, "file/below", NotADirectoryError),
        (fs.remove, "missing", FileNotFoundError),
        (lambda path: fs.write_bytes(path, b""), "dir", IsADirectoryError),
        (lambda path: fs.write_bytes(path + "/", b""), "new", IsADirectoryError),
        (lambda path: fs.write_bytes(path, b""), "fifo", OSError),
        (lambda path: fs.write_bytes(path, b""), "secret", PermissionError),
        (lambda path: fs.write_bytes(path, b""), "file/below", NotADirectoryError),
    ]:
        with pytest.raises(kind, match=str(workspace / path)):
            await operation(path)
    for path in ("", "a\0b", "/dev/zero", "x" * 5000, "x/" * 20_000):
        with pytest.raises(OSError):
            await fs.read_bytes(path)
    for path in ("nul", "latin"):
        with fails_with("FS_NOT_TEXT"):
            await fs.read_text(path)
    assert await fs.read_text("latin", encoding="latin-1") == "café"
    assert [await fs.exists(path) for path in ("file", "missing", "file/below", "loop")] == [True, False, False, False]


async def test_links_in_stat_listing_and_resolve(fs, put, workspace):
    put(
        {
            "a/b/file": "12345",
            "link": Link("a/b"),
            "to-file": Link("a/b/file"),
            "broken": Link("no"),
            "loop": Link("loop"),
        }
    )
    assert await fs.resolve("link/..") == str(workspace / "a")
    assert await fs.resolve("link/missing/x") == str(workspace / "a/b/missing/x")
    with pytest.raises(OSError) as caught:
        await fs.resolve("loop/x")
    assert caught.value.errno == errno.ELOOP

    through, itself = await fs.stat("to-file"), await fs.lstat("to-file")
    assert (through.path, through.type, through.size) == (str(workspace / "to-file"), "file", 5)
    assert (itself.type, itself.is_symlink) == ("symlink", True)
    assert through.version == (await fs.stat("a/b/file")).version
    assert [(entry.name, entry.type, entry.is_symlink) for entry in await fs.list_dir()] == [
        ("a", "directory", False),
        ("broken", "symlink", True),
        ("link", "directory", True),
        ("loop", "symlink", True),
        ("to-file", "file", True),
    ]
    assert "etc" in [entry.name for entry in await fs.list_dir("/")]


async def test_home_and_relative_paths_are_the_hosts(connect, host, workspace):
    backend = await connect(sandbox={"writable": ["~"]})
    name = f"note-{workspace.name}"
    await backend.fs.write_text(f"~/{name}", "home")
    await backend.fs.write_text("b", "workspace")
    done = await backend.subprocess.run(["sh", "-c", f"cat ~/{name} b; rm ~/{name}; printf shell > c"])
    assert done.stdout.text == "homeworkspace"
    assert await backend.fs.read_text("c") == "shell"
    assert await backend.fs.resolve("~") == str(host.home)


async def test_any_legal_name_works(fs, workspace):
    names = [b"caf\xe9", b"back\\xe9slash", b"-dash", b"new\nline", "é 😀".encode(), b"$(x) 'q\"", b"n" * 255]
    for name in names:
        await fs.write_bytes(name, name)
    assert sorted(os.listdir(os.fsencode(workspace))) == sorted(names)
    listed = await fs.list_dir()
    assert sorted([await fs.read_bytes(entry.path) for entry in listed]) == sorted(names)
    assert "caf\\xe9" in [entry.name for entry in listed]
    assert await fs.read_bytes("caf\udce9") == b"caf\xe9"


async def test_remove_takes_trees_and_links_but_never_the_workspace(fs, put, workspace):
    put({"keep/file": "x", "tree/a/b/c": "x", "tree/empty": None, "tree/link": Link("../keep"), "link": Link("keep")})
    await fs.remove("tree")
    await fs.remove("link")
    for path in (".", "keep/..", workspace, workspace.parent):
        with pytest.raises(ValueError, match="workspace"):
            await fs.remove(path)
    assert snapshot(workspace) == {"keep": None, "keep/file": b"x"}


async def test_move_and_copy(fs, put, workspace):
    put({"src/run": "x", "src/empty": None, "src/loop": Link("."), "a": "a", "b": "b", "to-b": Link("b")})
    (workspace / "src/run").chmod(0o755)
    tree = snapshot(workspace / "src")
    await fs.copy("src", "new/copy")
    await fs.move("src", "new/moved")
    assert snapshot(workspace / "new/copy") == snapshot(workspace / "new/moved") == tree
    assert mode_of(workspace / "new/copy/run") & 0o100

    await fs.copy("a", "to-b")
    assert (snapshot(workspace)["to-b"], snapshot(workspace)["b"]) == (b"a", b"b")
    await fs.move("a", "b")
    before = snapshot(workspace)
    assert before["b"] == b"a" and "a" not in before

    for operation in (fs.move, fs.copy):
        for source, destination, kind in [
            ("missing", "x/y", FileNotFoundError),
            ("new", "new/copy/inner", ValueError),
            ("b", "b", ValueError),
            ("b", "new", IsADirectoryError),
            ("new", "b", NotADirectoryError),
        ]:
            with pytest.raises(kind):
                await operation(source, destination)
    assert snapshot(workspace) == before


async def test_a_tree_is_copied_whole_or_not_at_all(fs, put, workspace):
    put({"src/a": "a", "src/sub/locked": "x", "src/z": "z"})
    (workspace / "src/sub/locked").chmod(0)
    with pytest.raises(PermissionError, match="src/sub/locked"):
        await fs.copy("src", "dst")
    assert os.listdir(workspace) == ["src"]
