"""Calling users' functions, which may be async or may block."""

import asyncio
import contextvars
import inspect
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import anyio

from ptc_ssh.tools.context import ToolContext

current_call: contextvars.ContextVar[ToolContext | None] = contextvars.ContextVar("current_call", default=None)
"""In a blocking body's thread, the call that it serves."""


@cache
def _pool() -> ThreadPoolExecutor:
    # The schedulers set the limits. A small pool would deadlock once its threads all waited on nested calls.
    return ThreadPoolExecutor(max_workers=4096, thread_name_prefix="ptc-ssh-tool")


async def call_user(ctx: ToolContext, function: Callable[..., Any], *args: Any) -> Any:
    """Await `function`, or run it in a thread. Cancelling waits for the thread, and gives its outcome."""
    if inspect.iscoroutinefunction(function):
        return await function(*args)
    context = contextvars.copy_context()
    context.run(current_call.set, ctx)
    thread = _pool().submit(context.run, _guarded, function, args)
    try:
        value = await asyncio.wrap_future(thread)
    except asyncio.CancelledError:
        # It cannot be stopped, so what it really did is the truest answer.
        finishing = asyncio.wrap_future(thread)
        await outlast(finishing)
        value = finishing.result()
        if inspect.iscoroutine(value):
            value.close()
            raise
    return await resolved(value)


def _guarded(function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    try:
        return function(*args)
    except StopIteration as error:  # A future cannot hold it, and would never finish.
        raise RuntimeError("the function raised StopIteration") from error


async def resolved(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


async def outlast(future: asyncio.Future[Any], on_cancel: Callable[[], object] = lambda: None) -> None:
    """Wait until `future` is done, even if this task is cancelled meanwhile, and only then let that through."""
    try:
        await asyncio.wait([future])  # `shield` would log a failure that follows the cancellation.
        future.result()
    except asyncio.CancelledError:
        on_cancel()
        # A cancelled anyio scope cancels every await in it again, unless it is shielded.
        with anyio.CancelScope(shield=True):
            while not future.done():
                try:
                    await asyncio.wait([future])
                except asyncio.CancelledError:
                    continue
        if not future.cancelled():
            future.exception()  # Nobody else will look at it, which asyncio would complain of.
        raise
