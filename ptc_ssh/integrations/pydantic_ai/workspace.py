"""A backend as a pydantic-ai workspace. Each operation is one request to the host."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import anyio
from pydantic_ai.workspaces import (
    CommandResult,
    FileEntry,
    WorkspaceCommand,
    WorkspaceOutputLimitError,
    WorkspaceRef,
    WorkspaceTimeoutError,
    WorkspaceUnavailableError,
)

from ptc_ssh.backend import Backend
from ptc_ssh.errors import ClosedError, ConnectError, SandboxUnavailableError, UnreachableError
from ptc_ssh.integrations.connection import Connection, Target, Work
from ptc_ssh.services.file_types import FileInfo
from ptc_ssh.services.process_types import CollectedOutput

PROVIDER = "ptc-ssh"
_BEGINNING = 64 * 1024


class PtcWorkspaceBackend:
    """Takes what `ptc_ssh.connect` does, or a backend. A `ref` must name that same host and directory."""

    def __init__(self, target: Target | Connection = None, *, ref: WorkspaceRef | None = None, **options: Any) -> None:
        self._connection = target if isinstance(target, Connection) else Connection(target, **options)
        self._own_ref = ref_of(self._connection)
        if ref not in (None, self._own_ref):
            raise ValueError(f"{ref} is not this workspace, which is {self._own_ref.id}")
        self._ref = ref
        self._working_dir: str | None = None

    @property
    def ref(self) -> WorkspaceRef | None:
        return self._ref

    async def aclose(self) -> None:
        """Disconnect before the process exits. A backend that was passed in is left open."""
        await anyio.to_thread.run_sync(self._connection.close)

    async def working_dir(self) -> str:
        if self._working_dir is None:
            self._working_dir = (await self._do(lambda backend: backend.fs.stat("."))).path
        return self._working_dir

    async def run(
        self,
        command: WorkspaceCommand,
        *,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        return await self.run_in_directory(command, cwd=".", shell=shell, env=env, timeout=timeout)

    async def run_in_directory(
        self,
        command: WorkspaceCommand,
        *,
        cwd: str,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        if isinstance(command, str) != shell:
            raise TypeError("a string command needs shell=True, and a list of arguments shell=False")
        if timeout is not None and not 0 < timeout < math.inf:
            raise ValueError(f"timeout must be a positive, finite number of seconds or None, not {timeout!r}")
        argv = ["sh", "-c", command] if isinstance(command, str) else command
        return await self._do(lambda backend: _run(backend, argv, cwd, env, timeout))

    async def read_bytes(self, path: str) -> bytes:
        return await self._do(lambda backend: backend.fs.read_bytes(path))

    async def write_bytes(self, path: str, data: bytes) -> None:
        await self._do(lambda backend: backend.fs.write_bytes(path, data))

    async def stat(self, path: str) -> FileEntry:
        return _entry(await self._do(lambda backend: backend.fs.stat(path)))

    async def list_dir(self, path: str) -> Sequence[FileEntry]:
        return [_entry(info) for info in await self._do(lambda backend: backend.fs.list_dir(path))]

    async def make_dir(self, path: str) -> None:
        await self._do(lambda backend: backend.fs.mkdir(path))

    async def remove(self, path: str) -> None:
        await self._do(lambda backend: backend.fs.remove(path))

    async def exists(self, path: str) -> bool:
        return await self._do(lambda backend: backend.fs.exists(path))

    async def realpath(self, path: str) -> str:
        return await self._do(lambda backend: backend.fs.resolve(path))

    async def move(self, src: str, dst: str) -> None:
        await self._do(lambda backend: backend.fs.move(src, dst))

    async def copy(self, src: str, dst: str) -> None:
        await self._do(lambda backend: backend.fs.copy(src, dst))

    async def _do[T](self, work: Work[T]) -> T:
        """What a retry cannot mend makes the workspace unavailable. An outage is left for the caller to retry."""
        try:
            return await self._connection.run(work)
        except UnreachableError:
            raise
        except (ConnectError, ClosedError, SandboxUnavailableError) as error:
            raise WorkspaceUnavailableError(str(error)) from error
        except FileNotFoundError as error:
            if getattr(error, "code", None) == "NO_WORKSPACE":
                raise WorkspaceUnavailableError(error.strerror) from None
            raise
        finally:
            self._ref = self._own_ref


def ref_of(connection: Connection) -> WorkspaceRef:
    return WorkspaceRef(provider=PROVIDER, id=connection.id)


def _entry(info: FileInfo) -> FileEntry:
    size = info.size if info.type == "file" else None
    return FileEntry(name=info.name, path=info.path, is_dir=info.type == "directory", size=size)


async def _run(
    backend: Backend, argv: Sequence[str], cwd: str, env: Mapping[str, str] | None, timeout: float | None
) -> CommandResult:
    try:
        # The protocol wants what a command detached to be there for whoever attaches later.
        done = await backend.subprocess.run(argv, cwd=cwd, env=env, timeout_ms=timeout and timeout * 1000, outlive=True)
    except FileNotFoundError:
        await backend.fs.stat(".")  # Raises if it is the workspace that has gone.
        raise
    if done.workspace_gone:
        raise WorkspaceUnavailableError(f"The workspace {backend.workspace} was removed while the command ran.")
    if done.timed_out:
        message = f"The command timed out after {timeout:g} s."
        raise WorkspaceTimeoutError(message, stdout=done.stdout.text, stderr=done.stderr.text)
    if done.stdout.truncated or done.stderr.truncated:
        limit = backend.config.max_run_bytes
        message = f"The command wrote over {limit} bytes. Send its output to a file, or raise max_run_bytes."
        stdout, stderr = [await _beginning(backend, output) for output in (done.stdout, done.stderr)]
        raise WorkspaceOutputLimitError(message, limit=limit, stdout=stdout, stderr=stderr)
    return CommandResult(exit_code=done.status, stdout=done.stdout.text, stderr=done.stderr.text)


async def _beginning(backend: Backend, output: CollectedOutput) -> str:
    if not output.truncated:
        return output.text[:_BEGINNING]
    data = await backend.fs.read_range(output.spill_path, 0, _BEGINNING) if output.spill_path else b""
    return data.decode(errors="replace")
