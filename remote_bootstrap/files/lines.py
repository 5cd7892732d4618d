"""The `lines` of the `read` tool's value. They repeat its text, so they do not travel: whoever gets it makes them."""

from __future__ import annotations

from remote_bootstrap.files.encoding import BOM

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

READ = "files.tools.read"
MAX_LINES = 1_000_000


def add_lines(value: dict[str, Any]) -> None:
    text, offset = value["text"], value["offset"]
    lines = text.replace("\r\n", "\n").split("\n", MAX_LINES)
    if not lines[-1]:
        lines.pop()
    if offset == 1 and text.startswith(BOM):
        lines[0] = lines[0][1:]
    value["lines"] = [{"number": number, "text": line} for number, line in enumerate(lines, offset)]
