"""What the file service takes and gives."""

import os
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from ptc_ssh.errors import OperationError
from remote_bootstrap.names import escape

Path = str | bytes | os.PathLike[str]


@dataclass(frozen=True, slots=True)
class FileInfo:
    path: str
    """Absolute, as it was asked for: links in it are not resolved."""
    type: Literal["file", "directory", "symlink", "other"]
    size: int
    mode: int
    mtime: float
    version: str
    """Changes whenever the file does. Pass it to a write or an edit as `if_version`."""
    is_symlink: bool

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)


@dataclass(frozen=True, slots=True)
class EditResult:
    version: str
    replacements: int


@dataclass(frozen=True, slots=True)
class Match:
    path: str
    line_number: Annotated[int, Field(alias="lineNumber")]
    line: str


@dataclass(frozen=True, slots=True)
class Progress:
    bytes: int
    total_bytes: int
    """It can change while a large tree is still being compared."""


@dataclass(frozen=True, slots=True)
class TransferResult:
    files: int
    """Files and links that were written."""
    unchanged: int
    bytes: int
    skipped: tuple[str, ...]
    """What was left out, as `path: reason`."""


class InvalidArgumentError(OperationError, ValueError):
    """The host refused an argument, such as a malformed pattern or the workspace as a path to remove."""


def host_path(path: Path) -> str:
    """A path as it travels. Text may hold the escape for stray bytes, or the surrogates that `os` gives for them."""
    name = os.fspath(path)
    if isinstance(name, bytes):
        return escape(name.decode("utf-8", "surrogateescape"))
    return name.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


@contextmanager
def raising_value_errors() -> Iterator[None]:
    try:
        yield
    except OperationError as error:
        if error.code in ("FS_INVALID_ARGUMENT", "SEARCH_INVALID_PATTERN"):
            raise InvalidArgumentError(error.code, error.message) from None
        raise
