"""The end of a Python program: what the interpreter would do at exit, and work that was left undone by mistake."""

from __future__ import annotations

import atexit
import gc
import inspect
import io
import sys
import threading
import types
import warnings

from remote_bootstrap.programs.python_source import FILENAME

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_POOL_PATIENCE_S = 1
_UNFINISHED: Any = (io.IOBase.__base__, types.CoroutineType)  # the C base, since asking the abstract class is slow


class Ending:
    def __init__(self) -> None:
        self.tasks_were_running = False
        self._never_awaited: dict[str, None] = {}
        # The interpreter looks this up each time that it discards a coroutine which never started.
        warnings._warn_unawaited_coroutine = self._note_coroutine  # type: ignore[attr-defined]

    def wind_up(self, namespace: dict[str, Any]) -> None:
        """The process leaves by `os._exit`, which would lose buffered writes and leave temporary files behind."""
        if "multiprocessing.process" in sys.modules:
            for child in sys.modules["multiprocessing.process"].active_children():
                if not child.daemon:
                    child.kill()  # or multiprocessing's exit handler would wait for it
            for thread in threading.enumerate():
                if type(thread).__module__ == "concurrent.futures.process":
                    thread.join(_POOL_PATIENCE_S)  # or a semaphore that it is releasing would be reported as leaked
        atexit._run_exitfuncs()
        self.visit_unfinished()
        # Archives and compressed files write their trailer when they are finalized.
        for name, kind in [(name, type(value)) for name, value in namespace.copy().items()]:
            if hasattr(kind, "__del__") and kind.__module__ != "__main__":
                del namespace[name]

    def forgotten_await(self) -> str | None:
        if not self._never_awaited:
            return None
        calls = ", ".join(f"{name}(...)" for name in list(self._never_awaited)[:10])
        return (
            f"{calls} was never awaited, so it did not run. Put `await` before the call, or await asyncio.gather(...)."
        )

    def visit_unfinished(self) -> None:
        objects = gc.get_objects()  # the program's alone: all older ones are frozen
        kinds = {kind for kind in set(map(type, objects)) if issubclass(kind, _UNFINISHED)}
        for thing in [thing for thing in objects if type(thing) in kinds]:
            if not isinstance(thing, types.CoroutineType):
                _flush(thing)
            elif inspect.getcoroutinestate(thing) == inspect.CORO_CREATED:
                self._note_coroutine(thing)
            elif thing.cr_code.co_filename == FILENAME and thing.cr_await is not None:
                self.tasks_were_running = True

    def _note_coroutine(self, coroutine: Any) -> None:
        filename = coroutine.cr_code.co_filename
        if filename == FILENAME or "python_bindings" in filename:
            self._never_awaited[coroutine.__qualname__] = None


def unjoined_threads() -> int:
    """Threads that a script would have waited for. An executor's have other names."""
    return sum(
        not thread.daemon and thread.name.startswith("Thread-")
        for thread in threading.enumerate()
        if type(thread) is threading.Thread
    )


def _flush(file: Any) -> None:
    try:
        if not file.closed and file.writable():
            file.flush()
    except ValueError:
        pass  # detached from its buffer
    except Exception as error:
        print(f"A file that the program left open could not be written: {error}", file=sys.stderr)
