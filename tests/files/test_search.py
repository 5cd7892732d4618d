"""`glob` and `grep` give the same answers with ripgrep and without it."""

import asyncio
import os
import shutil

import psutil
import pytest

import ptc_ssh
from tests.support.files import Link, fails_with
from tests.support.waiting import eventually

NO_RIPGREP = {"PATH": "/nowhere"}


@pytest.fixture(params=["ripgrep", "worker"])
def env(request):
    assert shutil.which("rg"), "ripgrep is missing; run scripts/setup"
    return {} if request.param == "ripgrep" else NO_RIPGREP


@pytest.fixture
async def backend(connect, env):
    return await connect(env=env)


async def test_glob(fs, put, workspace, outside):
    names = ["z.c", "src/a.c", "src/a.h", "src/deep/b.c", ".hidden/c.c", "build/d.c", "#e#", "[x].txt", "caf\udce9.md"]
    put(dict.fromkeys(names, "") | {".git/f.c": "", "src/.svn/g.c": "", "dir.c": None, "link.c": Link("z.c")})
    put({".gitignore": "build\n"})
    put({"far.c": ""}, outside)
    for age, name in enumerate(names):
        os.utime(workspace / name, (age, age))
    every_c = ["z.c", "src/a.c", "src/deep/b.c", ".hidden/c.c", "build/d.c"]
    for pattern, path, expected in [
        ("*.c", ".", every_c),
        ("**/*.c", ".", every_c),
        ("./*.c", ".", ["z.c"]),
        ("src/*.{c,h}", ".", ["src/a.c", "src/a.h"]),
        ("src/**", ".", ["src/a.c", "src/a.h", "src/deep/b.c"]),
        ("s*/**/?.c", ".", ["src/a.c", "src/deep/b.c"]),
        ("*/*.c", "src", ["src/deep/b.c"]),
        ("[!a-c].c", ".", ["z.c", "build/d.c"]),
        ("{src,build}/*.c", ".", ["src/a.c", "build/d.c"]),
        ("#*", ".", ["#e#"]),
        ("\\[x\\].txt", ".", ["[x].txt"]),
        ("*.md", ".", ["caf\\xe9.md"]),
        ("src", ".", []),
        ("nowhere/*.c", ".", []),
        (f"{workspace}/src/*.h", ".", ["src/a.h"]),
        ("../*.h", "src/deep", ["src/a.h"]),
        ("*.c", outside, [f"{outside}/far.c"]),
    ]:
        assert await fs.glob(pattern, path) == expected, pattern
    for pattern in ("[a", "{a,b", "!*.c", "src/", "[z-a]"):
        with pytest.raises(ValueError, match="pattern"):
            await fs.glob(pattern)
    with pytest.raises(FileNotFoundError):
        await fs.glob("*", "missing")


async def test_grep_patterns_and_file_contents(fs, put, workspace):
    put(
        {
            "a.c": "int main() {\n\treturn 42;\n}\n\n-flag Élan",
            "crlf": b"\xef\xbb\xbffirst\r\nlast\r\n",
            "wide": "first wide\n".encode("utf-16"),
            "latin": b"first caf\xe9\n",
            "binary": b"\0first\n",
            **{f"m/late-binary{number}": b"early\n" + b"padding\n" * 20_000 + b"\0" for number in range(4)},
            "m/odd\nname: 1": "early\n",
            "long": "x" * 1_000_000 + "needle\n",
            "locked": "first\n",
        }
    )
    (workspace / "locked").chmod(0)
    os.mkfifo(workspace / "fifo")

    async def found(pattern, *where, **options):
        return [(match.path, match.line_number, match.line) for match in await fs.grep(pattern, *where, **options)]

    second, fifth = [("a.c", 2, "\treturn 42;")], [("a.c", 5, "-flag Élan")]
    for pattern, expected in [
        (r"return \d+;$", second),
        (r"\b[[:digit:]]{2}\b", second),
        (r"^\s+(?:ret|nothing)\w*", second),
        (r"ret[^\n]*[(?=;]", second),
        ("(?i)élan", fifth),
        ("-flag", fifth),
        ("^$", [("a.c", 4, "")]),
        (r"\{\s+return", []),
        ("^last$", [("crlf", 2, "last")]),
        ("^first", [("crlf", 1, "first"), ("latin", 1, "first caf\ufffd"), ("wide", 1, "first wide")]),
        ("needle", [("long", 1, "x" * 1_000_000 + "needle")]),
    ]:
        assert await found(pattern) == expected, pattern
    late = [f"m/late-binary{number}" for number in range(4)]
    assert [path for path, _, _ in await found("early", "m")] == [*late, "m/odd\nname: 1"]
    assert await found("first", "binary") == [("binary", 1, "\0first")]
    assert await found("t", include="*.{c,h}") == [("a.c", 1, "int main() {"), *second]
    for pattern, include in [
        ("(", None),
        ("a(?=b)", None),
        (r"(a)\1", None),
        ("a\nb", None),
        (r"a\r", None),
        ("a", "*.c,*.h"),
    ]:
        with fails_with("SEARCH_INVALID_PATTERN"):
            await fs.grep(pattern, include=include)
    for path in ("fifo", "locked", "missing"):
        with pytest.raises(OSError, match=path):
            await fs.grep("x", path)


async def test_grep_obeys_ignore_files(fs, put):
    kept = [
        ".shown",
        "loose/a.log",
        "repo/inner/a.log",
        "repo/keep.log",
        "repo/src/a.c",
        "repo/src/out",
        "repo/src/top",
    ]
    left = [".hidden", "a.tmp", "repo/a.log", "repo/top", "repo/out/a", "repo/src/gen.c", "repo/src/b.log", "repo/mine"]
    put(dict.fromkeys((*kept, *left, "repo/.git/HEAD"), "needle\n") | {"link": Link("repo/src")})
    put(
        {
            ".ignore": "*.tmp\n!.shown\n",
            "loose/.gitignore": "*.log\n",
            "repo/.gitignore": "# note\r\n*.log \r\n!keep.log\r\n/top\r\nout/\r\n",
            "repo/.git/info/exclude": "mine\n",
            "repo/src/.gitignore": "gen.*\n",
            "repo/inner/.git": None,
        }
    )

    async def paths(*where, **options):
        return [match.path for match in await fs.grep("needle", *where, **options)]

    assert await paths() == kept
    assert await paths("repo/src") == kept[-3:]
    assert await paths("link") == ["link/a.c", "link/out", "link/top"]
    assert await paths("repo/out") == ["repo/out/a"]
    assert await paths("repo", include="src/*.c") == ["repo/src/a.c", "repo/src/gen.c"]


@pytest.mark.both_sandboxes
async def test_hidden_paths_are_not_found(connect, env, put, outside):
    put({"open": "key", "vault/key": "key", "token": "key"}, outside)
    fs = (await connect(env=env, sandbox={"hide": [f"{outside}/vault", f"{outside}/token"]})).fs
    assert await fs.glob("*", outside) == [match.path for match in await fs.grep("key", outside)] == [f"{outside}/open"]


async def test_the_tools_cap_what_is_shown_but_not_the_value(connect, put, workspace):
    put({f"f{number:03}": "hit\n" for number in range(300)} | {"many": "flood\n" * 10_000})
    async with ptc_ssh.Session(await connect(max_search_bytes=50_000)) as session:
        files, lines, none, bad, missing, flood = await session.call_many(
            [
                ("glob", {"pattern": "f*"}),
                ("grep", {"pattern": "hit"}),
                ("grep", {"pattern": "absent"}),
                ("grep", {"pattern": "("}),
                ("glob", {"pattern": "*", "path": "missing"}),
                ("grep", {"pattern": "flood"}),
            ]
        )
    assert (files.value["root"], len(files.value["paths"])) == (str(workspace), 300)
    assert files.text.count("\n") == 100 and "100 of 300 files" in files.text
    assert lines.value["matches"][299] == {"path": "f299", "lineNumber": 1, "line": "hit"}
    assert lines.text.startswith("f000\n  1: hit\nf001") and "250 of 300 matches" in lines.text
    assert (none.value, none.text) == ({"matches": []}, "No lines match.")
    assert [reply.error.code for reply in (bad, missing, flood)] == [
        "SEARCH_INVALID_PATTERN", "FS_NOT_FOUND", "SEARCH_RAW_OUTPUT_OVERFLOW",
    ]  # fmt: skip


@pytest.mark.both_sandboxes
async def test_a_runaway_search_is_killed(connect, combination, put, workspace):
    if combination.sandbox == "landlock" and os.getuid() != 0:
        pytest.skip("needs root, to see the folder of a process that forbids inspection")
    put({"slow/file": "a" * 100})
    fs = (await connect(env=NO_RIPGREP, search_timeout_ms=1000)).fs

    def searching():
        return any(process.info["cwd"] == str(workspace / "slow") for process in psutil.process_iter(["cwd"]))

    timed_out, cancelled = (asyncio.create_task(fs.grep("(a+)+b", "slow")) for _ in range(2))
    await eventually(searching)
    assert await fs.exists("slow")
    cancelled.cancel()
    with fails_with("SEARCH_ABORTED"):
        await timed_out
    assert cancelled.cancelled() and not searching()


async def test_a_provisioned_ripgrep_is_used(connect, host, put):
    put({"file": "Ω\n"})
    folder = host.home / ".local/share/ptc-ssh/ripgrep"
    fs = (await connect(env=NO_RIPGREP)).fs
    with fails_with("SEARCH_INVALID_PATTERN"):
        await fs.grep(r"\p{Greek}")
    try:
        put({".local/share/ptc-ssh/ripgrep/bin/rg": Link(shutil.which("rg"))}, host.home)
        assert [match.line for match in await fs.grep(r"\p{Greek}")] == ["Ω"]
    finally:
        shutil.rmtree(folder)
