"""`glob` and `grep`, for the file service and as tools."""

from __future__ import annotations

import os
import re
import stat
from contextlib import closing
from json.encoder import encode_basestring

from remote_bootstrap.files.codes import Reporting
from remote_bootstrap.files.fence import Fence
from remote_bootstrap.helper.call import Json
from remote_bootstrap.names import escape, unescape
from remote_bootstrap.paths import is_within
from remote_bootstrap.search import engine, globs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from remote_bootstrap.files.fence import Place
    from remote_bootstrap.helper.call import Call

_MAX_EXPRESSION = 64 * 1024
_MAX_GLOB = 4096
_NOT_VERSION_CONTROL = [f"--glob=!{name}" for name in globs.VERSION_CONTROL]
_GREP = ["--line-number", "--with-filename", "--no-heading", "--color=never", "--crlf", "--no-ignore-global"]
_MATCH = rb"([^\0]*)\0(\d+):(.*)\n"
# ripgrep mixes this with its matches, where it would pass for the start of the next path.
_BINARY_NOTICE = r"(?s)\A.*(?:WARNING: stopped searching binary|[Bb]inary file (?:.* )?matches) [^\n]*\)\r?\n"


def glob_tool(call: Call, **arguments: Any) -> dict[str, Any]:
    with Reporting():
        return glob(call, **arguments)


def grep_tool(call: Call, **arguments: Any) -> Json:
    with Reporting():
        return grep(call, **arguments)


def glob(call: Call, *, pattern: str, path: str = ".") -> dict[str, Any]:
    """The files that match, oldest first."""
    fence = Fence(call)
    folders, rest = globs.split_literal_folders(pattern)
    option = _glob_option(rest, pattern)
    with fence.place(path) as root:
        root.open_listing()
    with fence.place(folders if folders.startswith(("/", "~/")) else f"{root.shown}/{folders}") as place:
        try:
            folder = place.open_listing()
        except (FileNotFoundError, NotADirectoryError):
            return {"root": root.shown, "paths": []}
        options = ["--files", "--hidden", "--no-ignore", option, *_NOT_VERSION_CONTROL, "."]
        dated, held = [], b""
        with closing(engine.output(call, place.real, options, "list_files", {"glob": unescape(rest)})) as output:
            for data in output:
                *names, held = (held + data).split(b"\0")
                for name in names:
                    try:
                        dated.append((os.stat(name, dir_fd=folder, follow_symlinks=False).st_mtime_ns, name))
                    except OSError:
                        continue
    dated.sort()
    prefix, in_sight = _prefix(call, place), place.in_sight()
    found = (os.fsdecode(name[1:]) for _, name in dated)
    return {"root": root.shown, "paths": [prefix + escape(name[1:]) for name in filter(in_sight, found)]}


def grep(call: Call, *, pattern: str, path: str = ".", include: str | None = None) -> Json:
    """The lines that match, by path and line number."""
    _check_length(pattern, _MAX_EXPRESSION)
    options = [*_GREP, "--regexp", pattern]
    if include:
        include = include[1:] if include.startswith("./") else include
        options.append(_glob_option(include, include))
        if "," in re.sub(r"\{[^}]*\}|\[[^]]*\]|\\.", "", include):
            raise globs.invalid(include, "is a list; give one glob, such as *.{c,h}")
    with Fence(call).place(path) as place:
        is_folder = stat.S_ISDIR(place.status().st_mode)
        (place.open_listing if is_folder else place.open_file)()
    file = None if is_folder else "./" + place.name
    options += ["--text", file] if file else [*_NOT_VERSION_CONTROL, "."]
    arguments = {"pattern": pattern, "include": include and unescape(include), "file": file}
    output = b"".join(engine.output(call, place.parent if file else place.real, options, "find_lines", arguments))

    prefix, in_sight = _prefix(call, place), place.in_sight()
    by_file: dict[str, list[str]] = {}
    current, start = None, ""
    rows: list[str] = []
    # Cutting at the last match keeps the expression from scanning trailing notices again and again.
    for found in re.compile(_MATCH).finditer(output, 0, output.find(b"\n", output.rfind(b"\0")) + 1):
        name, number, line = found.groups()
        if name != current:
            current, below = name, os.fsdecode(name)
            below = (re.sub(_BINARY_NOTICE, "", below) if "\n" in below else below)[1:]
            shown = prefix[:-1] if file else prefix + escape(below[1:])
            rows = by_file.setdefault(shown, []) if in_sight is None or in_sight(below) else []
            start = f'{{"path":{encode_basestring(shown)},"lineNumber":'
        text = (line[:-1] if line.endswith(b"\r") else line).decode("utf-8", "replace")
        rows.append(f'{start}{int(number)},"line":{encode_basestring(text)}}}')
    rows = [row for shown in sorted(by_file) for row in by_file[shown]]
    return Json('{"matches":[' + ",".join(rows) + "]}")


def _check_length(pattern: str, limit: int) -> None:
    if len(pattern.encode()) > limit or "\0" in pattern:
        raise globs.invalid(pattern, f"is over {limit} bytes long, or holds a NUL")


def _glob_option(pattern: str, given: str) -> str:
    _check_length(given, _MAX_GLOB)
    if given.startswith("!") or not pattern.strip() or pattern.endswith("/"):
        raise globs.invalid(given, "must name the files to find, such as *.c or src/**")
    globs.matcher(pattern)
    # ripgrep reads a glob as a line of an ignore file, where # starts a comment.
    return "--glob=" + ("\\" if pattern.startswith("#") else "") + unescape(pattern)


def _prefix(call: Call, place: Place) -> str:
    """What goes before the paths found: they are relative to the workspace where they lie in it."""
    workspace = call.helper.workspace
    for path in (place.absolute, place.real):
        if is_within(path, workspace) and "/../" not in path + "/":
            relative = escape(path + "/")[len(escape(workspace).rstrip("/")) + 1 :].lstrip("/")
            return "./" + relative if relative.startswith("~/") else relative
    return escape(place.real).rstrip("/") + "/"
