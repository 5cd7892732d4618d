"""`read`, `read_image`, `write` and `edit`, as a model and a program call them."""

import codecs
import json
import os
import struct

import pytest

import ptc_ssh
from tests.support.files import Link, snapshot


def shorthand(session):
    async def call(name, path, **arguments):
        return await session.call(name, {"file_path": str(path), **arguments})

    return call


@pytest.fixture
def call(session):
    return shorthand(session)


def code(reply):
    return reply.error.code if reply.is_error else None


@pytest.mark.smoke
async def test_write_read_edit(call, workspace):
    path = str(workspace / "src/a.c")
    created = await call("write", "src/a.c", content="one\ntwo\nthree")
    assert (created.value, created.text) == ({"path": path, "operation": "create", "diff": None}, f"Created {path}")

    window = await call("read", "src/a.c", offset=2, limit=1)
    assert window.value == {
        "path": path, "offset": 2, "lines": [{"number": 2, "text": "two"}], "totalLines": 3,
        "text": "two\n", "truncated": True, "lossy": False,
    }  # fmt: skip
    assert window.text == f"{path}\n2: two\n[Lines 2-2 of 3. Continue with offset=3.]"

    edited = await call("edit", "src/a.c", old_string="one", new_string="1")
    assert edited.value["replacements"] == 1 and "-one\n+1\n two" in edited.text
    updated = await call("write", "src/a.c", content="1\ntwo\n")
    assert updated.value["operation"] == "update" and "-three" in updated.value["diff"]
    assert (await call("read", "src/a.c")).text == f"{path}\n1: 1\n2: two\n[End of file, 2 lines.]"


async def test_each_failure_has_its_code(call, put, workspace, outside):
    put({"file": "a a\n", "empty": "", "dir": None, "binary": b"\0\1", "locked": "x"})
    (workspace / "locked").chmod(0)
    os.mkfifo(workspace / "fifo")
    assert "[The file is empty.]" in (await call("read", "empty")).text
    await call("read", "file")
    for name, path, arguments, expected, words in [
        ("read", "missing", {}, "FS_NOT_FOUND", "missing"),
        ("read", "file", {"offset": 2}, "FS_NOT_FOUND", "at line 1"),
        ("read", "file", {"offset": 1e30}, "FS_NOT_FOUND", "at line 1"),
        ("read", "file", {"encoding": "idna"}, "FS_INVALID_ARGUMENT", "not a text encoding"),
        ("read", "file", {"encoding": "punycode"}, "FS_INVALID_ARGUMENT", "not a text encoding"),
        ("read", "file/x", {}, "FS_NOT_DIRECTORY", "file/x"),
        ("read", "dir", {}, "FS_NOT_REGULAR_FILE", "glob"),
        ("read", "fifo", {}, "FS_NOT_REGULAR_FILE", "fifo"),
        ("read", "binary", {}, "FS_NOT_TEXT", "encoding"),
        ("read", "locked", {}, "FS_PERMISSION_DENIED", "locked"),
        ("read", "file", {"encoding": "rot13"}, "FS_INVALID_ARGUMENT", "rot13"),
        ("edit", "file", {"old_string": "b", "new_string": "c"}, "FS_EDIT_NOT_FOUND", "exactly"),
        ("edit", "file", {"old_string": "a", "new_string": "c"}, "FS_AMBIGUOUS_EDIT", "2 times"),
        ("edit", "file", {"old_string": "a a", "new_string": "a a"}, "FS_INVALID_ARGUMENT", "equal"),
        ("edit", "binary", {"old_string": "\1", "new_string": "c"}, "FS_NOT_TEXT", "binary"),
        ("edit", "missing", {"old_string": "a", "new_string": "c"}, "FS_NOT_FOUND", "missing"),
        ("write", "dir", {"content": ""}, "FS_NOT_REGULAR_FILE", "dir"),
        ("write", "new", {"content": "€", "encoding": "latin-1"}, "FS_INVALID_ARGUMENT", "€"),
        ("write", outside / "new", {"content": ""}, "FS_SANDBOX_DENIED", "sandbox_permissions"),
    ]:
        reply = await call(name, path, **arguments)
        assert code(reply) == expected and words in reply.text, reply.text
    assert (await call("edit", "file", old_string="a", new_string="b", replace_all=True)).value["replacements"] == 2
    assert (await call("write", "binary", content="text")).value["diff"] is None


async def test_a_file_is_read_before_it_is_changed(backend, call, put, workspace):
    put({"file": "one", "link": Link("file")})

    async def codes(call):
        edited = await call("edit", "file", old_string="o", new_string="oo")
        return {code(edited), code(await call("write", "file", content="two"))}

    await call("read", "file", offset=9)
    assert await codes(call) == {"FS_NOT_OBSERVED"}
    await call("read", "link")
    assert await codes(call) == {None}
    async with ptc_ssh.Session(backend) as other:
        assert await codes(shorthand(other)) == {"FS_NOT_OBSERVED"}
    async with ptc_ssh.Session(backend, one_shot=True) as other:
        assert await codes(shorthand(other)) == {None}
    assert await codes(call) == {"FS_STALE_VERSION"}
    (workspace / "file").unlink()
    assert await codes(call) == {"FS_STALE_VERSION"}
    assert code(await call("read", "file")) == "FS_NOT_FOUND"
    assert (await call("write", "file", content="again")).value["operation"] == "create"


async def test_an_approved_escalation_covers_one_call(backend, outside):
    async with ptc_ssh.Session(backend, approver=lambda request: True) as session:
        call, wider = shorthand(session), {"sandbox_permissions": "danger-full-access", "justification": "A test."}
        assert code(await call("write", outside / "file", content="a", **wider)) is None
        assert code(await call("edit", outside / "file", old_string="a", new_string="b")) == "FS_SANDBOX_DENIED"
        assert code(await call("edit", outside / "file", old_string="a", new_string="c", **wider)) is None
    assert snapshot(outside) == {"file": b"c"}


async def test_files_as_people_save_them_keep_every_other_byte(call, put, workspace):
    text = "café\r\nold\r\nline\r\n\r\nend"
    for name, mark, codec, encoding in [
        ("plain", b"", "utf-8", None),
        ("bom", codecs.BOM_UTF8, "utf-8", None),
        ("sig", codecs.BOM_UTF8, "utf-8", "utf-8-sig"),
        ("latin", b"", "latin-1", "latin-1"),
        ("little", codecs.BOM_UTF16_LE, "utf-16-le", "utf-16"),
        ("big", codecs.BOM_UTF16_BE, "utf-16-be", "utf-16"),
    ]:
        put({name: mark + text.encode(codec)})
        options = {"encoding": encoding} if encoding else {}
        value = (await call("read", name, **options)).value
        assert [line["text"] for line in value["lines"]] == text.split("\r\n") and not value["lossy"]
        assert (await call("write", name, content=value["text"], **options)).value["diff"] == ""
        await call("edit", name, old_string="old\nline", new_string="né\nw", **options)
        assert (workspace / name).read_bytes() == mark + "café\r\nné\r\nw\r\n\r\nend".encode(codec)

    for reply in (await call("read", "big"), await call("edit", "big", old_string="end", new_string="x")):
        assert code(reply) == "FS_NOT_TEXT" and 'encoding="utf-16"' in reply.text


async def test_bytes_that_do_not_decode_are_never_lost(backend, call, put, workspace):
    put({"latin": b"caf\xe9\nold\n", b"n\xe4me".decode(errors="surrogateescape"): "x"})
    read = await call("read", "latin")
    assert (read.value["text"], read.value["lossy"]) == ("caf\ufffd\nold\n", True) and "encoding" in read.text
    assert code(await call("write", "latin", content=read.value["text"])) == "FS_LOSSY_WRITE"
    async with ptc_ssh.Session(backend, one_shot=True) as other:
        assert code(await shorthand(other)("write", "latin", content=read.value["text"])) == "FS_LOSSY_WRITE"
    assert code(await call("edit", "latin", old_string="old", new_string="né")) == "FS_NOT_TEXT"
    assert "encoding" in (await call("edit", "latin", old_string="caf\ufffd", new_string="x")).text
    assert "+new" in (await call("edit", "latin", old_string="old", new_string="new")).text
    assert (workspace / "latin").read_bytes() == b"caf\xe9\nnew\n"

    named = await call("read", "n\\xe4me")
    assert json.loads(json.dumps(named.value, ensure_ascii=False).encode())["path"] == f"{workspace}/n\\xe4me"


async def test_display_caps_do_not_bind_programs(session, call, put, workspace):
    data = ("x" * 100_000 + "\n" + "".join(f"row {number} é {'.' * 90}\r\n" for number in range(48_000))).encode()
    put({"big": data})
    shown = await call("read", "big")
    assert len(shown.text.encode()) < 50_000 and "[98000 more characters]" in shown.text
    assert "of 48001. Continue with offset=" in shown.text and shown.value["truncated"]
    program = 'big = await tools.read(file_path="big")\nawait tools.write(file_path="copy", content=big["text"])'
    assert (await session.run_code(program + "\nreturn big['truncated']")).value is False
    assert (workspace / "copy").read_bytes() == data


async def test_sizes_past_the_limits_are_refused_not_cut(connect, put):
    put({"file": "12345\n" * 10})
    async with ptc_ssh.Session(await connect(max_read_bytes=20, max_edit_bytes=20)) as session:
        result = await session.run_code('await tools.read(file_path="file")')
        assert "pass offset and limit" in result.error.message
        call = shorthand(session)
        assert "Continue with offset=4" in (await call("read", "file")).text
        assert code(await call("edit", "file", old_string="1", new_string="2")) == "FS_TOO_LARGE"


async def test_read_image(call, put):
    def png(width, height):
        return b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", width, height) + bytes(300_000)

    put({"a.PNG": png(3, 2), "a.jpg": png(3, 2), "a.txt": png(3, 2), "wide.png": png(9000, 1), "no.png": "text"})
    reply = await call("read_image", "a.PNG")
    assert reply.value["image"] == {
        "mediaType": "image/png",
        "bytes": 300_024,
        "width": 3,
        "height": 2,
        "name": "a.PNG",
    }
    assert (reply.content[-1].data, reply.content[-1].media_type) == (png(3, 2), "image/png")
    assert [code(await call("read_image", name)) for name in ("a.jpg", "a.txt", "no.png", "wide.png", "x.png")] == [
        *["FS_NOT_IMAGE"] * 3, "FS_TOO_LARGE", "FS_NOT_FOUND",
    ]  # fmt: skip
