"""A run of lines from a file of any size, found in one pass and in bounded memory."""

from __future__ import annotations

import codecs
from itertools import chain

from remote_bootstrap.files.encoding import SNIFFED, codec_for, not_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterator

# Whatever does not decode becomes a byte that is not UTF-8 either, so that one later step notices both.
codecs.register_error("ptc-ssh-stray", lambda error: ("\udcff", error.end))


def as_utf8(shown: str, chunks: Iterator[bytes], encoding: str | None) -> Iterator[bytes]:
    """The file's text in UTF-8. A NUL near the start marks it as binary."""
    head = next(chunks, b"")
    codec = codec_for(encoding, head)
    chunks, first = chain([head], chunks), head
    if codec != "utf-8":
        texts = codecs.iterdecode(chunks, codec, "ptc-ssh-stray")
        chunks = (text.encode("utf-8", "surrogateescape") for text in texts)
        first = head[:SNIFFED].decode(codec, "replace").encode()
    if b"\0" in first[:SNIFFED]:
        raise not_text(shown, head, codec)
    return chunks


def read_window(chunks: Iterator[bytes], offset: int, limit: int, max_bytes: int) -> dict[str, Any]:
    """Up to `limit` lines from line `offset`. Past `max_bytes` it ends at a line's end, unless one line is more."""
    kept: list[bytes] = []
    size = line_ends = 0
    truncated = False
    last = b"\n"
    for chunk in filter(None, chunks):
        count = chunk.count(b"\n")
        if not truncated and line_ends + count >= offset - 1:
            start = _after(chunk, offset - 1 - line_ends, count)
            end = _after(chunk, offset - 1 + limit - line_ends, count)
            kept.append(chunk[start:end])
            size += end - start
            truncated = end < len(chunk) or size > max_bytes
        line_ends += count
        last = chunk[-1:]
    data = b"".join(kept)
    whole = True
    if size > max_bytes:
        end = data.rfind(b"\n", 0, max_bytes) + 1
        data, whole = data[: end or max_bytes], bool(end)
    try:
        text, lossy = codecs.utf_8_decode(data, "strict", whole)[0], False
    except UnicodeDecodeError:
        text, lossy = codecs.utf_8_decode(data, "replace", whole)[0], True
    return {
        "offset": offset,
        "totalLines": line_ends + (last != b"\n"),
        "text": text,
        "truncated": truncated,
        "lossy": lossy,
    }


def _after(chunk: bytes, lines: int, count: int) -> int:
    """The position after so many lines of a chunk that has `count` line ends."""
    if lines <= 0:
        return 0
    return len(chunk) if lines > count else len(chunk) - len(chunk.split(b"\n", lines)[-1])
