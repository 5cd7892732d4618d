"""What a model reads when its Python program fails: its own lines, and a correction where one is known."""

from __future__ import annotations

import traceback

from remote_bootstrap.programs.python_source import FILENAME

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Collection

_MISSING_AWAIT = "An `await` is probably missing: a tool call, like any async function, gives its result when awaited."
_CORRECTIONS = {
    "'coroutine'": _MISSING_AWAIT,
    "coroutine object": _MISSING_AWAIT,
    "type coroutine": _MISSING_AWAIT,
    "_GatheringFuture": _MISSING_AWAIT,
    "no running event loop": _MISSING_AWAIT,
    "event loop is already running": "The program already runs in an event loop: use `await` or `asyncio.run(...)`.",
    "'await' outside async function": "Declare that function with `async def`, and await it.",
    "'dict' object has no attribute": 'JSON objects are plain dicts: write result["name"], not result.name.',
}


def describe(error: BaseException, global_names: Collection[str]) -> str:
    try:
        report = traceback.TracebackException(type(error), error, error.__traceback__, lookup_lines=False)
        _keep_own_frames(report)
        text = "".join(report.format()).rstrip("\n")
    except Exception:  # a chain of causes too long to walk, or an exception whose attributes raise
        return f"{type(error).__name__} (its traceback could not be rendered)"
    last_line = text[text.rfind("\n") + 1 :]
    if isinstance(error, SyntaxError) and (error.text or "").lstrip().startswith("```"):
        return f"{text}\nSend the program alone, without a Markdown fence."
    if isinstance(error, ModuleNotFoundError) and error.name in global_names:
        return f"{text}\n`{error.name}` is already a global of the program: use it without an import."
    return next((f"{text}\n{advice}" for sign, advice in _CORRECTIONS.items() if sign in last_line), text)


def _keep_own_frames(report: traceback.TracebackException) -> None:
    reports: list[Any] = [report]
    while reports:
        report = reports.pop()
        report.stack[:] = [frame for frame in report.stack if frame.filename == FILENAME]
        linked = (report.__cause__, report.__context__, *(getattr(report, "exceptions", None) or ()))
        reports.extend(other for other in linked if other is not None)
