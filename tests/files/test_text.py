"""Replacing, windowing, diffing and sizing pictures, which need no host."""

import re
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from remote_bootstrap.files import diff, images
from remote_bootstrap.files.lines import add_lines
from remote_bootstrap.files.replace import replace
from remote_bootstrap.files.window import read_window

seeded = settings(derandomize=True, deadline=None, max_examples=300, database=None)
lines = st.lists(st.sampled_from(["one\n", "two\n", "three\r\n", "}\n", "\n", "é😀\n", "open"]), max_size=30).map(
    "".join
)


@pytest.mark.parametrize(
    ("text", "old", "new", "expected"),
    [
        ("a\r\nb\r\nc", "a\nb", "x\ny\nz", "x\r\ny\r\nz\r\nc"),
        ("a\r\nb\r\nc", "c", "c\nd", "a\r\nb\r\nc\r\nd"),
        ("a\r\nb\r\nc", "\nb", "", "a\r\nc"),
        ("a\r\nb\r\n", "a\n", "a\r\nx\r\n", "a\r\nx\r\nb\r\n"),
        ("a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "a\nB\nc\nd", "a\r\nB\nc\r\nd\n"),
        ("x\r\nx\nx", "x", "y\nz", "y\r\nz\r\ny\nz\ny\nz"),
        ("a\r\nb\r\n", "\r\n", "\n", "a\nb\n"),
        ("a\rb\nc", "b\nc", "d", "a\rd"),
    ],
)
def test_line_ends_follow_the_file(text, old, new, expected):
    assert replace(text, old, new)[0] == expected


@seeded
@given(st.text("ab\n", max_size=20), st.text("ab\n", min_size=1, max_size=3), st.text("ac\n", max_size=4))
def test_a_crlf_file_is_edited_like_its_lf_twin(text, old, new):
    text += "\n"
    expected = text.replace(old, new).replace("\n", "\r\n")
    assert replace(text.replace("\n", "\r\n"), old, new) == (expected, text.count(old))


@seeded
@given(lines, st.integers(1, 12), st.integers(1, 12), st.integers(1, 20))
def test_a_window_does_not_depend_on_chunking(text, offset, limit, size):
    data, every = text.encode(), re.findall(r".*\n|.+", text)
    value = read_window(iter([data[at : at + size] for at in range(0, len(data), size)]), offset, limit, 1000)
    expected = every[offset - 1 : offset - 1 + limit]
    assert value["text"] == "".join(expected)
    add_lines(value)
    assert value["lines"] == [
        {"number": number, "text": line.rstrip("\r\n")} for number, line in enumerate(expected, offset)
    ]
    assert (value["totalLines"], value["truncated"]) == (len(every), len(every) >= offset + limit)


def test_a_window_past_its_size_ends_on_a_line_or_a_character():
    for text, kept in (("ab\ncd\nef\n", "ab\n"), ("ééé\n", "éé")):
        value = read_window(iter([text.encode()]), 1, 10, 5)
        assert (value["text"], value["truncated"], value["lossy"]) == (kept, True, False)


def apply(patch, text):
    old, out, at = re.findall(r".*\n|.+", text), [], 0
    for row in re.findall(r".*\n(?:\\ No newline at end of file\n)?", patch):
        line = row[1:].removesuffix("\n\\ No newline at end of file\n")
        if row[0] == "@":
            start, count = map(int, re.match(r"@@ -(\d+),(\d+)", row).groups())
            start -= count > 0
            out, at = out + old[at:start], start
        if row[0] in " -":
            assert old[at] == line
            at += 1
        if row[0] in " +":
            out.append(line)
    return "".join(out + old[at:])


@seeded
@given(lines, lines, lines, lines)
def test_a_diff_applies(head, old, new, tail):
    before, after = old + head + old + tail, new + head + new + tail
    assert apply(diff.unified(before, after), before) == after


def test_a_diff_is_local_and_capped():
    before = "".join(f"line {number}\n" for number in range(1, 50_001))
    patch = diff.unified(before, before.replace("line 9\n", "nine\n").replace("line 40000\n", ""))
    assert re.findall(r"(?m)^[-+@].*", patch) == [
        "@@ -6,7 +6,7 @@", "-line 9", "+nine", "@@ -39997,7 +39997,6 @@", "-line 40000",
    ]  # fmt: skip
    patch = diff.unified(before, before.upper())
    assert patch.endswith(diff.CUT) and len(patch) == diff.MAX_CHARACTERS + len(diff.CUT)


WEBP = b"RIFF\0\0\0\0WEBP"


@pytest.mark.parametrize(
    ("kind", "header"),
    [
        ("png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 300, 20)),
        ("gif", b"GIF89a" + struct.pack("<HH", 300, 20)),
        ("jpeg", b"\xff\xd8\xff\xe0\0\4ab\xff\xc4\0\2\xff\xff\xc2\0\x11\x08" + struct.pack(">HH", 20, 300)),
        ("webp", WEBP + b"VP8 " + bytes(10) + struct.pack("<HH", 300, 20)),
        ("webp", WEBP + b"VP8L" + bytes(5) + struct.pack("<I", 299 | 19 << 14)),
        ("webp", WEBP + b"VP8X" + bytes(8) + b"\x2b\1\0\x13\0\0"),
    ],
)
def test_picture_headers(kind, header):
    assert images.identify(header) == (f"image/{kind}", 300, 20)
    assert all(images.identify(header[:size]) is None for size in range(len(header)))
