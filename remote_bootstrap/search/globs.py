"""Glob patterns as ripgrep and git read them."""

from __future__ import annotations

import re

from remote_bootstrap.failures import Failure

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable

VERSION_CONTROL = (".git", ".svn", ".hg", ".bzr", ".jj", ".sl")

_TOKEN = r"(?s)/\*\*(?=/)|/\*\*\Z|\*+|\\.|\[[!^]?.[^\]]*\]|."


def invalid(pattern: str, problem: str) -> Failure:
    return Failure("SEARCH_INVALID_PATTERN", f"the pattern {pattern[:200]!r} {problem}")


def matcher(pattern: str) -> Callable[[str], object]:
    """A test of paths like "/sub/file". With no slash, a pattern tests the last name, at any depth."""
    anchored = "/" in pattern
    try:
        matches = re.compile(_translate("/" + pattern.lstrip("/") if anchored else pattern), re.DOTALL).fullmatch
    except re.error as error:
        raise invalid(pattern, f"is not a valid glob: {error.msg}") from None
    if anchored:
        return matches
    return lambda path: matches(path, path.rfind("/") + 1)


def _translate(pattern: str) -> str:
    parts = []
    in_braces = False
    for found in re.finditer(_TOKEN, pattern):
        token = found[0]
        if token in ("[", "\\", "{" if in_braces else "}"):
            raise re.error(f"unexpected {token}; put a backslash before it to match it")
        if token in ("{", "}"):
            in_braces = not in_braces
            parts.append("(?:" if in_braces else ")")
        elif token == "," and in_braces:
            parts.append("|")
        elif token == "/**":
            parts.append("/.+" if found.end() == len(pattern) else "(?:/.+)?")
        else:
            parts.append(_translate_within_name(token))
    if in_braces:
        raise re.error("a { is not closed")
    return "".join(parts)


def _translate_within_name(token: str) -> str:
    if token[0] == "*":
        return "[^/]*"
    if token == "?":
        return "[^/]"
    if token[0] == "[":
        negated = token[1] in "!^"
        members = "".join(member if member == "-" else re.escape(member) for member in token[1 + negated : -1])
        return f"[^/{members}]" if negated and members[:1] != "-" else f"[{'^' * negated}{members}]"
    return re.escape(token[-1])


def split_literal_folders(pattern: str) -> tuple[str, str]:
    """The leading folders that hold no wildcard, and the pattern that applies from there."""
    found = re.match(r"[^*?\[{\\]*/", pattern)
    return (found[0], pattern[found.end() - 1 :]) if found else ("", pattern)
