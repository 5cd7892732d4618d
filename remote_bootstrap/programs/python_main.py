"""The process of one Python program: get ready, wait for the code, run it, say how it went."""

from __future__ import annotations

import asyncio
import builtins
import gc
import inspect
import io
import os
import sys
import types

from remote_bootstrap.lossless import NotLossless, snapshot
from remote_bootstrap.names import unescape
from remote_bootstrap.programs import python_errors
from remote_bootstrap.programs.python_bindings import make_globals
from remote_bootstrap.programs.python_channel import CONTROL, DIRECT, Channel, decode, encode
from remote_bootstrap.programs.python_ending import Ending, unjoined_threads
from remote_bootstrap.programs.python_source import FILENAME, NOTHING, LastExpression, Program

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

_DONE = b'{"type":"done"}'
_OVER_BUDGET = b'{"type":"done","error":{"kind":"output-limit","message":""}}'  # the client words it
_SOME_BINDINGS = b'[{"global":"tools","names":["read"],"errorClass":{"name":"Error","memberNameProperty":"name"}}]'

_asyncio_run = asyncio.run
_bootstrap_main = sys.modules["__main__"]  # its globals must outlive its place in sys.modules


def prepare() -> None:
    """In the template: everything that each program's process would otherwise do for itself."""
    asyncio.run = _run_nested
    _rehearse()
    gc.collect()


def main() -> NoReturn:
    """In a fresh fork of the template. All that comes before the first wait is done ahead of need."""
    _open_streams()
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    namespace = vars(module)
    namespace.update(__builtins__=builtins, asyncio=asyncio, print=_print)
    sys.argv[:] = [FILENAME]
    ending = Ending()
    channel = Channel()
    # Each of these copies pages from the template, which the real program would otherwise wait for.
    _rehearse()
    make_globals(channel, decode(_SOME_BINDINGS))
    ending.visit_unfinished()
    gc.freeze()

    boot = channel.wait_for(CONTROL)["data"]
    channel.max_calls, channel.max_bytes = boot["maxPendingCalls"], boot["maxMessageBytes"]
    bindings = make_globals(channel, boot["namespaces"])
    namespace.update(bindings)
    budget = boot["maxOutputBytes"]
    failure = None
    try:
        program = Program(boot["code"])
        cwd = unescape(channel.wait_for(DIRECT)["cwd"])  # This comes once the helper has checked the sandbox.
        os.chdir(cwd)
        sys.path.insert(0, cwd)
        done = _returned(_execute(program, namespace, loop), budget)
    except BaseException as error:
        done = _DONE
        if not (isinstance(error, SystemExit) and error.code in (0, None)):
            failure = python_errors.describe(error, bindings)
    if channel.forked:  # a child of `os.fork` has run on to the program's end
        if failure:
            _print(failure)
        os._exit(1 if failure else 0)
    ending.wind_up(namespace)
    forgotten = None if failure else ending.forgotten_await()
    if forgotten and ending.tasks_were_running:  # one of them may have been holding the call, as behind a semaphore
        os.write(1, f"Note: {forgotten}\n".encode())
    elif forgotten:
        failure = forgotten
    channel.finish(_failed("exception", failure, budget) if failure else done)


def _execute(program: Program, namespace: dict[str, Any], loop: Any = None) -> Any:
    """A program that awaits needs `loop`."""
    if "multiprocessing" in program.source or "ProcessPool" in program.source:
        from remote_bootstrap.programs.python_workers import share_definitions

        share_definitions(program, namespace)
    result = program.bind(namespace)()
    shown = False
    # The body itself, then a `main()` or a tool call that it ends with or returns.
    while isinstance(result, LastExpression) or inspect.isawaitable(result):
        if isinstance(result, LastExpression):
            result, shown = result.value, True
        else:
            result = loop.run_until_complete(result)
    if program.uncalled:
        _print(f"Note: the program defines {program.uncalled}() but never calls it.")
    if unjoined_threads():
        _print("Note: threads were still running when the program ended, and were stopped. Join them first.")
    return _as_shown(result) if shown else result


def _as_shown(value: Any) -> Any:
    """A last expression may be there for its effect, so it cannot fail the run: what is not JSON is printed."""
    try:
        return NOTHING if value is None else snapshot(value)
    except NotLossless:
        text = repr(value)
        if not text.startswith("<"):  # as in <Popen ...>, which tells nothing
            _print(text)
        return NOTHING


def _returned(value: Any, budget: int) -> bytes:
    if value is NOTHING:
        return _DONE
    try:
        data = encode(snapshot(value))
    except NotLossless as refusal:
        return _failed("invalid-output", f"The program's result cannot be sent: {refusal}", budget)
    return b'{"type":"done","value":%b}' % data if len(data) <= budget else _OVER_BUDGET


def _failed(kind: str, message: str, budget: int) -> bytes:
    data = message.encode("utf-8", "backslashreplace")
    if len(data) > budget:
        return _OVER_BUDGET
    return encode({"type": "done", "error": {"kind": kind, "message": data.decode()}})


def _open_streams() -> None:
    """Unbuffered, so that a kill loses nothing, and on one descriptor, so that lines keep their order."""
    for name, fd in (("stdin", 0), ("stdout", 1), ("stderr", 1)):
        raw = io.FileIO(fd, "w" if fd else "r", closefd=False)
        stream = io.TextIOWrapper(raw, "utf-8", "backslashreplace", write_through=True)
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)


def _print(*values: Any, file: Any = None, flush: bool = False, **layout: Any) -> None:
    """`print` in one write, so that lines from threads and worker processes stay whole."""
    stream: Any = sys.stdout if file is None else file
    if stream not in (sys.__stdout__, sys.__stderr__):
        return print(*values, file=stream, flush=flush, **layout)
    text = io.StringIO(newline="")
    print(*values, file=text, **layout)
    stream.write(text.getvalue())


def _run_nested(main: Any, **options: Any) -> Any:
    """`asyncio.run` that also works under the program's own loop, which stands still meanwhile."""
    outer = asyncio._get_running_loop()
    if outer is None:
        return _asyncio_run(main, **options)
    task = asyncio.current_task(outer)
    if task:
        asyncio._leave_task(outer, task)
    asyncio._set_running_loop(None)
    try:
        return _asyncio_run(main, **options)
    finally:
        asyncio._set_running_loop(outer)
        asyncio.set_event_loop(outer)
        if task:
            asyncio._enter_task(outer, task)


def _rehearse() -> None:
    """The first compilation sets up the AST types."""
    _returned(_execute(Program("x = [1]\nreturn {'x': x}"), {}), 100)
