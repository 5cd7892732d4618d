"""Building and comparing small trees of files."""

import os
from contextlib import contextmanager
from pathlib import Path

import pytest


class Link(str):
    """In a tree's description: a symlink with this target."""


def build(root, entries):
    """Make `{path: text, bytes, Link, or None for a folder}` below `root`."""
    for name, content in entries.items():
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.mkdir(exist_ok=True)
        elif isinstance(content, Link):
            path.symlink_to(content)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def snapshot(root):
    """Everything below `root`: bytes for files, `Link` for links, `None` for the rest."""
    found = {}
    for folder, folders, files in os.walk(root):
        for path in (Path(folder, name) for name in folders + files):
            content = Link(os.readlink(path)) if path.is_symlink() else path.read_bytes() if path.is_file() else None
            found[str(path.relative_to(root))] = content
    return found


def mode_of(path):
    return os.stat(path).st_mode & 0o7777


@contextmanager
def fails_with(code, match=None):
    with pytest.raises(Exception, match=match) as caught:
        yield
    assert getattr(caught.value, "code", None) == code, repr(caught.value)
