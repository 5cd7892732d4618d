"""A unified diff in linear time. It is correct but not always the shortest, which can take minutes to find."""

from __future__ import annotations

from io import StringIO

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Iterator, Tuple

    Change = Tuple[int, int, int, int]  # start and end in the old lines, then in the new

MAX_CHARACTERS = 64 * 1024
CUT = "\n[the rest of the diff is left out]\n"
_CONTEXT = 3
_ANCHOR_LENGTH = 3


def unified(before: str, after: str) -> str:
    """The hunks that turn `before` into `after`. Bytes that did not decode show as U+FFFD."""
    old, new = StringIO(before).readlines(), StringIO(after).readlines()
    pieces: list[str] = []
    room = MAX_CHARACTERS
    for piece in _lines(old, new):
        if len(piece) > room:
            pieces += piece[:room], CUT
            break
        pieces.append(piece)
        room -= len(piece)
    return "".join(pieces).encode("utf-8", "surrogateescape").decode("utf-8", "replace")


def _lines(old: list[str], new: list[str]) -> Iterator[str]:
    for hunk in _hunks(_changes(old, new)):
        lead, trail = min(_CONTEXT, hunk[0][0]), min(_CONTEXT, len(old) - hunk[-1][1])
        at, stop = hunk[0][0] - lead, hunk[-1][1] + trail
        yield f"@@ -{_span(at, stop)} +{_span(hunk[0][2] - lead, hunk[-1][3] + trail)} @@\n"
        for old_start, old_end, new_start, new_end in hunk:
            yield from _marked(" ", old[at:old_start])
            yield from _marked("-", old[old_start:old_end])
            yield from _marked("+", new[new_start:new_end])
            at = old_end
        yield from _marked(" ", old[at:stop])


def _span(start: int, end: int) -> str:
    return f"{start + 1 if end > start else start},{end - start}"


def _marked(mark: str, lines: list[str]) -> Iterator[str]:
    for line in lines:
        yield mark + line if line.endswith("\n") else f"{mark}{line}\n\\ No newline at end of file\n"


def _hunks(changes: Iterator[Change]) -> Iterator[list[Change]]:
    hunk: list[Change] = []
    for change in changes:
        if hunk and change[0] - hunk[-1][1] > 2 * _CONTEXT:
            yield hunk
            hunk = []
        hunk.append(change)
    if hunk:
        yield hunk


def _changes(old: list[str], new: list[str]) -> Iterator[Change]:
    i = j = 0
    while True:
        for _ in range(min(len(old) - i, len(new) - j)):
            if old[i] != new[j]:
                break
            i, j = i + 1, j + 1
        if i == len(old) and j == len(new):
            return
        old_end, new_end = _rejoin(old, new, i, j)
        while old_end > i and new_end > j and old[old_end - 1] == new[new_end - 1]:
            old_end, new_end = old_end - 1, new_end - 1
        yield i, old_end, j, new_end
        i, j = old_end, new_end


def _rejoin(old: list[str], new: list[str], i: int, j: int) -> tuple[int, int]:
    """The nearest line that both sides have. Blank lines and lone brackets are too common to go by."""
    in_old: dict[str, int] = {}
    in_new: dict[str, int] = {}
    for step in range(max(len(old) - i, len(new) - j)):
        for lines, at, seen in ((old, i + step, in_old), (new, j + step, in_new)):
            if at < len(lines) and len(lines[at].strip()) >= _ANCHOR_LENGTH:
                line = lines[at]
                seen.setdefault(line, at)
                if line in in_old and line in in_new:
                    return in_old[line], in_new[line]
    return len(old), len(new)
