"""A backend as a deepagents sandbox."""

import asyncio
from collections.abc import Awaitable, Iterable
from typing import Any, Self

from ptc_ssh.backend import Backend
from ptc_ssh.errors import OperationError
from ptc_ssh.extras import needs_extra
from ptc_ssh.integrations.connection import Connection, Target
from ptc_ssh.services.process_types import CompletedProcess
from remote_bootstrap.processes.lookup import PLAIN_OUTPUT, bash_argv

with needs_extra("deepagents"):
    from deepagents.backends.protocol import (
        DeleteResult,
        ExecuteResponse,
        FileDownloadResponse,
        FileUploadResponse,
        WriteResult,
    )
    from deepagents.backends.sandbox import BaseSandbox

__all__ = ["PtcSandbox"]


_AT_ONCE = 32
_TIMED_OUT = 124
_REFUSALS = (OSError, OperationError)
_CODES: dict[type[Exception], str] = {
    FileNotFoundError: "file_not_found",
    PermissionError: "permission_denied",
    IsADirectoryError: "is_directory",
    NotADirectoryError: "invalid_path",
}


class PtcSandbox(BaseSandbox):
    """Takes what `ptc_ssh.connect` does, or a backend. `close`, or the end of a `with` block, disconnects."""

    def __init__(self, target: Target = None, **options: Any) -> None:
        self._connection = Connection(target, **options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    @property
    def id(self) -> str:
        return self._connection.id

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        return self._connection.run_blocking(lambda backend: _execute(backend, command, timeout))

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        return await self._connection.run(lambda backend: _execute(backend, command, timeout))

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return self._connection.run_blocking(lambda backend: _upload_all(backend, files))

    async def aupload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return await self._connection.run(lambda backend: _upload_all(backend, files))

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return self._connection.run_blocking(lambda backend: _download_all(backend, paths))

    async def adownload_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return await self._connection.run(lambda backend: _download_all(backend, paths))

    # The inherited write starts a Python first, and the inherited delete would take the whole workspace if asked.

    def write(self, file_path: str, content: str) -> WriteResult:
        return self._connection.run_blocking(lambda backend: _write(backend, file_path, content))

    async def awrite(self, file_path: str, content: str) -> WriteResult:
        return await self._connection.run(lambda backend: _write(backend, file_path, content))

    def delete(self, file_path: str) -> DeleteResult:
        return self._connection.run_blocking(lambda backend: _delete(backend, file_path))

    async def adelete(self, file_path: str) -> DeleteResult:
        return await self._connection.run(lambda backend: _delete(backend, file_path))


async def _execute(backend: Backend, command: str, timeout: int | None) -> ExecuteResponse:
    """As the protocol allows, a timeout of 0 means none."""
    timeout_ms = backend.config.timeout_ms if timeout is None else timeout * 1000 or None
    try:
        done = await backend.subprocess.run(bash_argv(command), env=PLAIN_OUTPUT, timeout_ms=timeout_ms)
    except (OSError, ValueError) as error:
        return ExecuteResponse(f"Error: {_reason(error)}", exit_code=1)
    truncated = done.stdout.truncated or done.stderr.truncated
    return ExecuteResponse(_output(done, timeout_ms), _TIMED_OUT if done.timed_out else done.status, truncated)


def _output(done: CompletedProcess, timeout_ms: float | None) -> str:
    late = f"[timed out after {timeout_ms / 1000:g} s]" if done.timed_out and timeout_ms else ""
    text = ""
    for part in filter(None, (done.stdout.text, done.stderr.text, done.sandbox.advice, late)):
        text += part if not text or text.endswith("\n") else f"\n{part}"
    return text


async def _upload_all(backend: Backend, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
    async def upload(path: str, data: bytes) -> FileUploadResponse:
        if not path.startswith("/"):
            return FileUploadResponse(path, "invalid_path")
        try:
            await backend.fs.write_bytes(path, data)
        except _REFUSALS as error:
            return FileUploadResponse(path, _CODES.get(type(error), _reason(error)))
        return FileUploadResponse(path)

    latest = dict(files)  # Of two with one path the later wins, as it would one after the other.
    responses = dict(zip(latest, await _overlapped(upload(*file) for file in latest.items()), strict=True))
    return [responses[path] for path, _ in files]


async def _download_all(backend: Backend, paths: list[str]) -> list[FileDownloadResponse]:
    async def download(path: str) -> FileDownloadResponse:
        if not path.startswith("/"):
            return FileDownloadResponse(path, error="invalid_path")
        try:
            return FileDownloadResponse(path, await backend.fs.read_bytes(path))
        except _REFUSALS as error:
            return FileDownloadResponse(path, error=_CODES.get(type(error), _reason(error)))

    return await _overlapped(map(download, paths))


async def _overlapped[T](works: Iterable[Awaitable[T]]) -> list[T]:
    """In order, with a bounded number under way."""
    numbered, results = enumerate(works), {}

    async def worker() -> None:
        for number, work in numbered:
            results[number] = await work

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(_AT_ONCE):
                group.create_task(worker())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return [results[number] for number in sorted(results)]


async def _write(backend: Backend, path: str, content: str) -> WriteResult:
    try:
        await backend.fs.write_text(path, content)
    except (*_REFUSALS, UnicodeError) as error:
        return WriteResult(error=f"Failed to write file '{path}': {_reason(error)}")
    return WriteResult(path=path)


async def _delete(backend: Backend, path: str) -> DeleteResult:
    try:
        await backend.fs.remove(path)
    except FileNotFoundError:
        return DeleteResult(error=f"Error: '{path}' not found")
    except _REFUSALS as error:
        return DeleteResult(error=f"Error deleting file '{path}': {_reason(error)}")
    return DeleteResult(path=path)


def _reason(error: BaseException) -> str:
    return getattr(error, "strerror", None) or str(error)
