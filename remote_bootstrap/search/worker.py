"""The search for hosts without ripgrep. It runs confined, in the folder to search, and prints what ripgrep would."""

from __future__ import annotations

import codecs
import os
import re
import warnings
from itertools import chain, compress

from remote_bootstrap.search.globs import VERSION_CONTROL, matcher
from remote_bootstrap.search.ignores import Ignores

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, BinaryIO, Callable, Iterator

_BLOCK = 64 * 1024
_TOKEN = r"(?s)\\.|\[\^?\]?(?:\\.|[^]\\])*\]|\(\?<?[=!]|."
# What ripgrep refuses, or reads in another way than Python does.
_UNSUPPORTED = r"\\[1-9nr<>]|[\n\r]|\(\?<?[=!]"
_CLASSES = {
    "alnum": "0-9A-Za-z", "alpha": "A-Za-z", "ascii": r"\x00-\x7f", "blank": r" \t", "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9", "graph": "!-~", "lower": "a-z", "print": " -~", "punct": r"!-/:-@\[-`{-~",
    "space": r" \t-\r", "upper": "A-Z", "word": "0-9A-Za-z_", "xdigit": "0-9A-Fa-f",
}  # fmt: skip


def list_files(glob: str) -> None:
    matches = matcher(glob)
    with open(1, "wb", closefd=False) as out:
        pending = [""]
        while pending:
            folder = pending.pop()
            found = []
            for entry in _entries("." + folder):
                if entry.name in VERSION_CONTROL:
                    continue
                path = f"{folder}/{entry.name}"
                if entry.is_dir(follow_symlinks=False):
                    pending.append(path)
                elif matches(path) and entry.is_file(follow_symlinks=False):
                    found.append(f".{path}\0")
            out.write(os.fsencode("".join(found)))


def find_lines(pattern: str, include: str | None, file: str | None) -> None:
    try:
        search = _compile(pattern).search
    except (re.error, FutureWarning, DeprecationWarning, OverflowError, RecursionError) as error:
        os.write(2, f"regex parse error: {error}".encode())
        os._exit(2)
    # A pattern that is plain text can rule out a whole block at once.
    literal = "" if re.search(r"[.^$*+?{}\[\]\\|()]", pattern) else pattern
    with open(1, "wb", closefd=False) as out:
        for path in [file] if file else _searchable(matcher(include) if include else None):
            try:
                fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
                try:
                    _search_file(out, path, _blocks(fd, skip_binary=not file), search, literal)
                finally:
                    os.close(fd)
            except (PermissionError, FileNotFoundError):
                continue


def _compile(pattern: str) -> re.Pattern[str]:
    for token in re.findall(_TOKEN, pattern):
        if re.fullmatch(_UNSUPPORTED, token):
            raise re.error(f"{token!r} is not supported; use no look-around, backreference or line end")
    warnings.simplefilter("error")  # Python only warns of set operations, which it reads differently.
    return re.compile(re.sub(r"\[:(\w+):\](?=.*\])", lambda found: _CLASSES.get(found[1], found[0]), pattern))


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError:
        return []


def _searchable(included: Callable[[str], object] | None) -> Iterator[str]:
    """As in ripgrep, what `included` names is searched even if it is hidden or ignored."""
    root = os.getcwd()
    pending = [("", Ignores.above(root))]
    root = root.rstrip("/")
    while pending:
        folder, ignores = pending.pop()
        entries = _entries("." + folder)
        ignores = ignores.entering(root + folder, {entry.name for entry in entries})
        for entry in entries:
            path = f"{folder}/{entry.name}"
            is_folder = entry.is_dir(follow_symlinks=False)
            if entry.name in VERSION_CONTROL or not (is_folder or entry.is_file(follow_symlinks=False)):
                continue
            if not (included and included(path)):
                ignored = True if included and not is_folder else ignores.ignored(root + path, is_folder)
                if entry.name[0] == "." if ignored is None else ignored:
                    continue
            if is_folder:
                pending.append((path, ignores))
            else:
                yield "." + path


def _blocks(fd: int, skip_binary: bool) -> Iterator[str]:
    """The file's text in runs of whole lines."""
    head = os.read(fd, _BLOCK)
    codec = "utf-16" if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    held: list[str] = []
    for text in codecs.iterdecode(chain([head], iter(lambda: os.read(fd, _BLOCK), b"")), codec, "replace"):
        if skip_binary and "\0" in text:
            return
        end = text.rfind("\n") + 1
        if end:
            yield "".join((*held, text[:end]))
            held = []
        if end < len(text):
            held.append(text[end:])
    if held:
        yield "".join((*held, "\n"))


def _search_file(out: BinaryIO, path: str, blocks: Iterator[str], search: Callable[[str], Any], literal: str) -> None:
    first = 1
    for block in blocks:
        if literal in block:
            lines = block.replace("\r\n", "\n").split("\n")[:-1]
            for index in compress(range(len(lines)), map(search, lines)):
                out.write(b"%s\0%d:%s\n" % (os.fsencode(path), first + index, lines[index].encode()))
        first += block.count("\n")
