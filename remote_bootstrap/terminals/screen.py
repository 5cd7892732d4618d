"""A terminal's output as a person would have seen it, line by line."""

from __future__ import annotations

import re

_ESCAPES = re.compile(
    r"\x1b(?:[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?|\[[0-?]*[ -/]*[@-~]?|[ -/]*[0-~]?)|[\x00-\x07\x0b\x0c\x0e-\x1f\x7f]"
)
_ERASE_LINE = re.compile(r"\x1b\[[02]?K")
_ERASED = "\ud800"  # Decoded output never holds a surrogate.
_MOVES = re.compile(f"([\r\b{_ERASED}])")


def plain(text: str) -> str:
    """Without escape sequences, and with what carriage returns and backspaces wrote over gone."""
    text = _ESCAPES.sub("", _ERASE_LINE.sub(_ERASED, text)).replace("\r\n", "\n")
    if not _MOVES.search(text):
        return text
    return "\n".join(_overstrike(line) if _MOVES.search(line) else line for line in text.split("\n"))


def _overstrike(line: str) -> str:
    cells: list[str] = []
    column = 0
    for part in _MOVES.split(line):
        if part == "\r":
            column = 0
        elif part == "\b":
            column = max(0, column - 1)
        elif part == _ERASED:
            del cells[column:]
        else:
            cells[column : column + len(part)] = part
            column += len(part)
    return "".join(cells)
