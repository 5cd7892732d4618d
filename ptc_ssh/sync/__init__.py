"""The same surface as `ptc_ssh`, blocking. Any thread may use it, and Ctrl-C cancels a call and cleans up."""

from typing import Any

import ptc_ssh
from ptc_ssh import _public
from ptc_ssh.backend import connect as _connect
from ptc_ssh.runtime import types as _types
from ptc_ssh.sync import portal
from ptc_ssh.sync.facade import Blocking
from ptc_ssh.tools.context import ToolContext

__all__ = ["Blocking", "Cancellation", "Session", "blocking", "connect"]


def blocking(target: Any) -> Blocking:
    """The blocking form of an async object that is not in use yet, or of the `ToolContext` of a blocking body."""
    return Blocking(target, target.caller.loop if isinstance(target, ToolContext) else portal.background_loop())


def connect(target: str | ptc_ssh.BackendConfig | None = None, **options: Any) -> Blocking:
    """Like `ptc_ssh.connect`. Use `with`, or call `close`; what is still open when Python exits is closed then."""
    backend = _connect(target, **options)
    portal.close_at_exit(backend)
    return blocking(backend)


def Session(backend: Blocking, registry: ptc_ssh.ToolRegistry | None = None, **options: Any) -> Blocking:
    """Like `ptc_ssh.Session`, on a blocking backend."""
    if not isinstance(backend, Blocking):
        raise TypeError("a blocking session needs a backend from ptc_ssh.sync.connect()")
    return Blocking(ptc_ssh.Session(backend.wrapped, registry, **options), backend.loop)


class Cancellation(_types.Cancellation):
    """Like `ptc_ssh.Cancellation`, but any thread or signal handler may fire it."""

    def __init__(self) -> None:
        super().__init__()
        self._loop = portal.background_loop()

    def cancel(self, reason: str = "cancelled by the caller") -> None:
        if self.reason is None:
            self.reason = reason
            self._loop.call_soon_threadsafe(self._fired.set)


def __getattr__(name: str) -> Any:
    """The names that do no I/O are the same in both forms."""
    if name not in _public.__all__ or name in ("Backend", "Runtime"):
        raise AttributeError(f"module 'ptc_ssh.sync' has no attribute {name!r}")
    return getattr(ptc_ssh, name)
