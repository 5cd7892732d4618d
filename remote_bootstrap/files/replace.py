"""Literal replacement that leaves every other byte of a file as it is."""

from __future__ import annotations

from bisect import bisect_left
from itertools import accumulate

from remote_bootstrap.failures import Failure
from remote_bootstrap.files import whole
from remote_bootstrap.files.encoding import SNIFFED, codec_for, encode, is_valid, not_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from remote_bootstrap.files.fence import Place
    from remote_bootstrap.helper.call import Call


def edit_file(
    call: Call, place: Place, old: str, new: str, every: bool, encoding: str | None, expected: str | None
) -> tuple[str, int, str, str]:
    """Gives the new version, the number of replacements, and the text before and after."""
    if not old or old == new:
        raise Failure("FS_INVALID_ARGUMENT", "the text to replace must not be empty, nor equal to the new text")
    with whole.lock(place):
        whole.check_target(place, expected)
        limit = call.helper.settings["max_edit_bytes"]
        data, version = whole.load(place, limit, "change it with a command, or raise max_edit_bytes")
        codec = codec_for(encoding, data)
        before = _decode_exactly(place.shown, data, codec)
        after, count = replace(before, old, new)
        _check_count(place.shown, count, old, every)
        if encoding is None:
            _check_not_mixing(place.shown, data, old, new)
        version, _ = whole.store(call, place, [encode(after, codec, "surrogateescape")], expected or version)
    return version, count, before, after


def replace(text: str, old: str, new: str) -> tuple[str, int]:
    """Replace every match, and count them. Unless `old` spells out a CR, its LF also matches CRLF."""
    if "\r" in old or "\n" not in old + new or "\r\n" not in text:
        return text.replace(old, new), text.count(old)
    parts = text.split("\r\n")
    plain = "\n".join(parts)
    # Where `plain` has an LF that stands for a CRLF.
    shortened = [end - 1 for end in accumulate(len(part) + 1 for part in parts[:-1])]

    # What the two share at either end stays untouched, so that it keeps its own line ends.
    new = new.replace("\r\n", "\n")
    head = _shared_start(old, new)
    tail = _shared_start(old[head:][::-1], new[head:][::-1])
    with_lf = new[head : len(new) - tail]
    with_crlf = with_lf.replace("\n", "\r\n")

    pieces: list[str] = []
    copied, line_end, last_line_end = 0, -1, text.rfind("\n")
    found = plain.find(old)
    while found >= 0:
        start, end = (at + bisect_left(shortened, at) for at in (found + head, found + len(old) - tail))
        if line_end < start:
            line_end = text.find("\n", start) if start <= last_line_end else last_line_end
        pieces += text[copied:start], with_crlf if text[line_end - 1 : line_end] == "\r" else with_lf
        copied = end
        found = plain.find(old, found + len(old))
    return "".join(pieces) + text[copied:], len(pieces) // 2


def _shared_start(one: str, other: str) -> int:
    return next((at for at, (a, b) in enumerate(zip(one, other)) if a != b), min(len(one), len(other)))


def _decode_exactly(shown: str, data: bytes, codec: str) -> str:
    try:
        text = data.decode(codec, "surrogateescape")
        if "\0" not in text[:SNIFFED] and (codec == "utf-8" or text.encode(codec, "surrogateescape") == data):
            return text
    except UnicodeError:
        pass
    raise not_text(shown, data, codec)


def _check_count(shown: str, count: int, old: str, every: bool) -> None:
    if count == 0:
        advice = "copy it exactly, with its white space and without line numbers"
        if "\ufffd" in old:
            advice = "U+FFFD stands for bytes that did not decode, so pass the file's encoding, or match around them"
        raise Failure("FS_EDIT_NOT_FOUND", f"the text to replace is not in {shown}; {advice}")
    if count > 1 and not every:
        advice = "add surrounding lines to single one out, or set replace_all"
        raise Failure("FS_AMBIGUOUS_EDIT", f"the text to replace occurs {count} times in {shown}; {advice}")


def _check_not_mixing(shown: str, data: bytes, old: str, new: str) -> None:
    """Adding UTF-8 to a file in a legacy encoding would leave it readable in neither."""
    if new.isascii() or not old.isascii() or is_valid(data, "utf-8"):
        return
    if data.decode("utf-8", "ignore").isascii():
        advice = 'pass its encoding, such as "latin-1", or "utf-8" to add the text as UTF-8 anyway'
        raise Failure("FS_NOT_TEXT", f"{shown} is not UTF-8 and the new text is not ASCII; {advice}")
