import asyncio
import inspect
import time


async def eventually(predicate, timeout=30):
    """Poll until `predicate`, plain or async, gives something true, and return that."""
    deadline = time.monotonic() + timeout
    while True:
        value = predicate()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        assert time.monotonic() < deadline, f"still not true after {timeout} s: {predicate}"
        await asyncio.sleep(0.01)
