"""How an adapter reaches its backend.

Frameworks have no hook for closing, rebuild their backends freely, and change event loops between runs. So a target's
connection belongs to the process: it lives on the background loop, and adapters with equal settings share it.
"""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from typing import Any

from ptc_ssh.backend import Backend
from ptc_ssh.config.load import resolve_config
from ptc_ssh.config.models import BackendConfig
from ptc_ssh.sync import Blocking, portal
from ptc_ssh.transport import PromptCallback

Target = str | BackendConfig | Backend | Blocking | None
type Work[T] = Callable[[Backend], Coroutine[Any, Any, T]]

_lock = threading.Lock()
_shared: dict[object, Backend] = {}


class Connection:
    """Takes what `ptc_ssh.connect` does, or a backend, which stays its owner's to close. It connects on first use."""

    def __init__(self, target: Target = None, *, prompt: PromptCallback | None = None, **options: Any) -> None:
        self._given: Backend | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        if isinstance(target, Backend | Blocking):
            if prompt or options:
                raise TypeError("a backend has its settings already; pass these to connect(), or pass a target here")
            self._given, self._loop = (target.wrapped, target.loop) if isinstance(target, Blocking) else (target, None)
            self.config = self._given.config
        else:
            self.config = resolve_config(target, **options)
        if self.config.kind == "local" and self._given is None:
            self.config = self.config.model_copy(update={"workspace": _pinned(self.config.workspace)})
        self._prompt = prompt
        self._key = self.config.model_dump_json(), prompt

    @property
    def id(self) -> str:
        """Names the host and the workspace, from the settings alone. It holds no secret."""
        config = self.config
        address = f"{f'{config.user}@' if config.user else ''}{config.host or config.kind}"
        return f"{address}{f':{config.port}' if config.port else ''}:{config.workspace or ''}"

    @property
    def backend(self) -> Backend:
        return self._place()[0]

    async def run[T](self, work: Work[T]) -> T:
        backend, loop = self._place()
        return await (work(backend) if loop is None else portal.await_on(loop, lambda: work(backend)))

    def run_blocking[T](self, work: Work[T]) -> T:
        backend, loop = self._place()
        if loop is None:
            raise TypeError("a blocking call needs a target, or a backend from ptc_ssh.sync.connect()")
        if portal.runs_here(loop):
            raise RuntimeError("this call would block the backend's event loop; use its async form")
        return portal.block_on(loop, lambda: work(backend))

    def close(self) -> None:
        """End a shared connection now, and what runs over it. The next use connects afresh."""
        if self._given is None:
            loop = portal.background_loop()
            if backend := _shared.pop((loop, self._key), None):
                portal.block_on(loop, backend.aclose, cleanup=True)

    def _place(self) -> tuple[Backend, asyncio.AbstractEventLoop | None]:
        if self._given is not None:
            return self._given, self._loop
        loop = portal.background_loop()  # A forked child has another, and so its own connections.
        with _lock:
            backend = _shared.get((loop, self._key))
            if backend is None:
                backend = _shared[loop, self._key] = Backend(self.config, self._prompt)
                portal.close_at_exit(backend)
        return backend, loop


def _pinned(workspace: str | None) -> str:
    """A local workspace must not move with the current directory."""
    return os.path.abspath(os.path.expanduser(workspace or "."))
