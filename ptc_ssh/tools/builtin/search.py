"""`glob` and `grep`."""

from typing import Any

from ptc_ssh.tools.builtin.files import clip
from ptc_ssh.tools.host_tool import HostTool
from ptc_ssh.tools.schema import array, integer, nonblank, record, string

SHOWN_PATHS = 100
SHOWN_MATCHES = 250


def _omitted(total: int, shown: int, what: str) -> list[str]:
    return [f"[{shown} of {total} {what}. Narrow the search to see the others.]"] if total > shown else []


def _render_glob(args: dict[str, Any], value: dict[str, Any]) -> str:
    paths = value["paths"]
    return "\n".join([*paths[:SHOWN_PATHS], *_omitted(len(paths), SHOWN_PATHS, "files")]) or "No files match."


def _render_grep(args: dict[str, Any], value: dict[str, Any]) -> str:
    rows, path = [], None
    for match in value["matches"][:SHOWN_MATCHES]:
        if match["path"] != path:
            path = match["path"]
            rows.append(path)
        rows.append(f"  {match['lineNumber']}: {clip(match['line'])}")
    return "\n".join([*rows, *_omitted(len(value["matches"]), SHOWN_MATCHES, "matches")]) or "No lines match."


TOOLS = (
    HostTool(
        name="glob",
        op="search.ops.glob_tool",
        description="Find files by name, hidden and ignored ones included, oldest first.",
        input_schema=record(
            {"pattern": nonblank("Such as src/**/*.{c,h}. With no slash, it matches names at any depth.")},
            {"path": nonblank("The folder to search. Default: the workspace.")},
        ),
        output_schema=record({"root": string(), "paths": array(string())}),
        render=_render_glob,
        parallel=True,
        read_only=True,
    ),
    HostTool(
        name="grep",
        op="search.ops.grep_tool",
        description="Find lines by regular expression. It skips hidden, ignored and binary files, as ripgrep does.",
        input_schema=record(
            {"pattern": string("In ripgrep's syntax. Start with (?i) to ignore case.", minLength=1)},
            {
                "path": nonblank("A file or folder. Default: the workspace."),
                "include": nonblank("One glob for the files to search, such as *.{c,h}."),
            },
        ),
        output_schema=record({"matches": array(record({"path": string(), "lineNumber": integer(), "line": string()}))}),
        render=_render_grep,
        parallel=True,
        read_only=True,
    ),
)
