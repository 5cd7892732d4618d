"""Questions about paths."""

from __future__ import annotations

import errno
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Iterator


def is_within(path: str, root: str) -> bool:
    """Whether `path` is `root` or lies below it. Both are absolute and normal."""
    return path == root or path.startswith(root if root == "/" else root + "/")


def ancestors(path: str) -> Iterator[str]:
    """From the parent of an absolute `path` up to `/`."""
    while path != "/":
        path = path[: path.rfind("/")] or "/"
        yield path


def absolute(path: str, base: str, home: str) -> str:
    """`~` is the host's home, and a relative path starts at `base`. `..` is left for the kernel to resolve."""
    if path == "~" or path.startswith("~/"):
        return home + path[1:]
    return path if path.startswith("/") else f"{base.rstrip('/')}/{path}"


def find_program(name: str, search_path: str) -> str:
    """What `execvp` would run."""
    if "/" in name:
        return name
    for folder in search_path.split(":"):
        path = f"{(folder or '.').rstrip('/')}/{name}"
        if os.access(path, os.X_OK) and os.path.isfile(path):
            return path
    raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), name)
