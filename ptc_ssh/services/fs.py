"""The host's files."""

import errno
import io
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from typing import Any

from ptc_ssh.config.models import MIB, SandboxMode, SandboxPolicy
from ptc_ssh.errors import OperationError
from ptc_ssh.link.call import Call
from ptc_ssh.link.link import Link
from ptc_ssh.services import transfer
from ptc_ssh.services.file_types import (
    EditResult,
    FileInfo,
    Match,
    Path,
    Progress,
    TransferResult,
    host_path,
    raising_value_errors,
)
from ptc_ssh.services.replies import checked
from remote_bootstrap.files.encoding import SNIFFED

Sandbox = SandboxPolicy | SandboxMode | None

MAX_WHOLE_BYTES = 1024 * MIB


class FileSystem:
    """`~` is the host's home, and a relative path starts at the workspace. Failures are builtin `OSError`s."""

    def __init__(self, link: Link) -> None:
        self._link = link

    async def resolve(self, path: Path, *, sandbox: Sandbox = None) -> str:
        """The real, absolute path. It need not exist."""
        return checked(str, await self._call("files.ops.resolve", sandbox, path=host_path(path)))

    async def stat(self, path: Path, *, sandbox: Sandbox = None) -> FileInfo:
        return checked(FileInfo, await self._call("files.ops.stat", sandbox, path=host_path(path), follow=True))

    async def lstat(self, path: Path, *, sandbox: Sandbox = None) -> FileInfo:
        """Like `stat`, but a link is described as itself."""
        return checked(FileInfo, await self._call("files.ops.stat", sandbox, path=host_path(path), follow=False))

    async def exists(self, path: Path, *, sandbox: Sandbox = None) -> bool:
        try:
            await self.stat(path, sandbox=sandbox)
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP) and vars(error).get("code") != "NO_WORKSPACE":
                return False
            raise
        return True

    async def list_dir(self, path: Path = ".", *, sandbox: Sandbox = None) -> list[FileInfo]:
        """One level, sorted by name. A link is described by its target, if it has one in sight."""
        return checked(list[FileInfo], await self._call("files.ops.list_dir", sandbox, path=host_path(path)))

    async def read_bytes(self, path: Path, *, max_bytes: int = MAX_WHOLE_BYTES, sandbox: Sandbox = None) -> bytes:
        """The whole file. One of more than `max_bytes` is an error."""
        return await self._read(path, 0, None, max_bytes, sandbox)

    async def read_range(self, path: Path, offset: int, length: int, *, sandbox: Sandbox = None) -> bytes:
        """Short at the end of the file, and empty beyond it."""
        return await self._read(path, offset, length, None, sandbox)

    async def read_text(
        self, path: Path, *, encoding: str = "utf-8", max_bytes: int = MAX_WHOLE_BYTES, sandbox: Sandbox = None
    ) -> str:
        """The whole file, with its line ends as they are."""
        data = await self.read_bytes(path, max_bytes=max_bytes, sandbox=sandbox)
        try:
            text = data.decode(encoding)
            if "\0" not in text[:SNIFFED]:
                return text
        except UnicodeError:
            pass
        message = f"{host_path(path)} is not {encoding} text; pass its encoding, or use read_bytes"
        raise OperationError("FS_NOT_TEXT", message)

    @asynccontextmanager
    async def read_stream(
        self, path: Path, *, offset: int = 0, length: int | None = None, sandbox: Sandbox = None
    ) -> AsyncIterator[AsyncIterator[bytes]]:
        """`async with fs.read_stream(path) as chunks`. The host reads no faster than the chunks are taken."""
        params = _read_params(path, offset, length, None)
        async with self._link.open("files.ops.read", params, policy=self._link.policy(sandbox)) as call:
            yield _chunks(call)

    async def write_bytes(
        self,
        path: Path,
        data: bytes,
        *,
        if_absent: bool = False,
        if_version: str | None = None,
        sandbox: Sandbox = None,
    ) -> str:
        """Create or replace a file, atomically and durably. Gives its new version."""
        if isinstance(data, str):
            raise TypeError("write_bytes takes bytes; use write_text for a str")
        return await self.write_stream(path, [data], if_absent=if_absent, if_version=if_version, sandbox=sandbox)

    async def write_text(
        self,
        path: Path,
        text: str,
        *,
        encoding: str = "utf-8",
        if_absent: bool = False,
        if_version: str | None = None,
        sandbox: Sandbox = None,
    ) -> str:
        data = text.encode(encoding)
        return await self.write_bytes(path, data, if_absent=if_absent, if_version=if_version, sandbox=sandbox)

    async def write_stream(
        self,
        path: Path,
        chunks: Iterable[bytes] | AsyncIterable[bytes],
        *,
        if_absent: bool = False,
        if_version: str | None = None,
        sandbox: Sandbox = None,
    ) -> str:
        """Like `write_bytes`. If `chunks` raises, or this is cancelled, the file stays as it was."""
        if isinstance(chunks, bytes | str):
            raise TypeError("write_stream takes an iterable of bytes; use write_bytes or write_text for one piece")
        if if_absent and if_version is not None:
            raise ValueError("if_absent and if_version contradict each other; pass one")
        params = {"path": host_path(path), "expected": "" if if_absent else if_version}
        async with self._link.open("files.ops.write", params, policy=self._link.policy(sandbox)) as call:
            async for chunk in chunks if isinstance(chunks, AsyncIterable) else _one_by_one(chunks):
                await call.write(1, chunk if isinstance(chunk, bytes) else bytes(memoryview(chunk)))
                if call.done:
                    break
            call.end(1)
            return checked(str, await call.result())

    async def edit(
        self,
        path: Path,
        old: str,
        new: str,
        *,
        replace_all: bool = False,
        encoding: str | None = None,
        if_version: str | None = None,
        sandbox: Sandbox = None,
    ) -> EditResult:
        """Replace literal text, which must occur once unless `replace_all`. Every other byte stays."""
        params = {"old": old, "new": new, "replace_all": replace_all, "encoding": encoding, "expected": if_version}
        return checked(EditResult, await self._call("files.ops.edit", sandbox, path=host_path(path), **params))

    async def mkdir(self, path: Path, *, sandbox: Sandbox = None) -> None:
        """Make a folder and its parents. One that exists is left as it is."""
        await self._call("files.ops.mkdir", sandbox, path=host_path(path))

    async def remove(self, path: Path, *, sandbox: Sandbox = None) -> None:
        """Remove a file, a link or a whole tree. The workspace and its ancestors are a `ValueError`."""
        await self._call("files.rearrange.remove", sandbox, path=host_path(path))

    async def move(self, source: Path, destination: Path, *, sandbox: Sandbox = None) -> None:
        """`destination` is the new path. A file or link there is replaced; a folder is an error."""
        await self._call("files.rearrange.move", sandbox, source=host_path(source), destination=host_path(destination))

    async def copy(self, source: Path, destination: Path, *, sandbox: Sandbox = None) -> None:
        """Like `move`, but the source stays. A tree appears whole or not at all."""
        await self._call("files.rearrange.copy", sandbox, source=host_path(source), destination=host_path(destination))

    async def glob(self, pattern: str, path: Path = ".", *, sandbox: Sandbox = None) -> list[str]:
        """The files below `path` that match, oldest first."""
        value = await self._call("search.ops.glob", sandbox, pattern=_pattern(pattern), path=host_path(path))
        return checked(list[str], checked(dict, value).get("paths"))

    async def grep(
        self, pattern: str, path: Path = ".", *, include: str | None = None, sandbox: Sandbox = None
    ) -> list[Match]:
        """The lines in or below `path` that match a regular expression."""
        value = await self._call(
            "search.ops.grep", sandbox, pattern=_pattern(pattern), path=host_path(path), include=include
        )
        return checked(list[Match], checked(dict, value).get("matches"))

    async def upload(
        self,
        source: Path,
        destination: Path,
        *,
        exclude: Sequence[str] = (),
        progress: Callable[[Progress], object] | None = None,
        sandbox: Sandbox = None,
    ) -> TransferResult:
        """Copy a local file or tree to the host, leaving out what is there already."""
        return await transfer.upload(self._link, source, destination, exclude, progress, self._link.policy(sandbox))

    async def download(
        self,
        source: Path,
        destination: Path,
        *,
        exclude: Sequence[str] = (),
        progress: Callable[[Progress], object] | None = None,
        sandbox: Sandbox = None,
    ) -> TransferResult:
        """Copy a file or tree from the host, leaving out what is here already."""
        return await transfer.download(self._link, source, destination, exclude, progress, self._link.policy(sandbox))

    async def _call(self, op: str, sandbox: Sandbox, **params: Any) -> Any:
        with raising_value_errors():
            return await self._link.call(op, params, policy=self._link.policy(sandbox))

    async def _read(
        self, path: Path, offset: int, length: int | None, max_bytes: int | None, sandbox: Sandbox
    ) -> bytes:
        params = _read_params(path, offset, length, max_bytes)
        limit = max(length or 0, max_bytes or 0)
        buffer = io.BytesIO()
        async with self._link.open("files.ops.read", params, policy=self._link.policy(sandbox)) as call:
            while chunk := await call.read(1):
                if buffer.tell() + len(chunk) > limit:
                    raise OperationError("BAD_REPLY", f"the host sent more than the {limit} bytes asked for")
                buffer.write(chunk)
            await call.result()
        return buffer.getvalue()


def _read_params(path: Path, offset: int, length: int | None, max_bytes: int | None) -> dict[str, Any]:
    for name, number in (("offset", offset), ("length", length or 0), ("max_bytes", max_bytes or 0)):
        if not isinstance(number, int) or not 0 <= number < 2**63:
            raise ValueError(f"{name} must be a whole number from 0 to 2**63 - 1, not {number!r}")
    return {"path": host_path(path), "offset": offset, "length": length, "max_bytes": max_bytes}


def _pattern(pattern: str) -> str:
    if not isinstance(pattern, str):
        raise TypeError(f"the pattern must be a str, not {type(pattern).__name__}")
    return pattern


async def _chunks(call: Call) -> AsyncIterator[bytes]:
    while chunk := await call.read(1):
        yield chunk
    await call.result()


async def _one_by_one(chunks: Iterable[bytes]) -> AsyncIterator[bytes]:
    for chunk in chunks:
        yield chunk
