"""One wrapper that makes any of the product's async objects blocking."""

import asyncio
import functools
import inspect
from collections.abc import Callable, Iterator
from types import MethodType
from typing import Any

from ptc_ssh.sync.portal import block_on, runs_here

_CLEANUP = ("__aexit__", "aclose")
_END = object()


class Blocking:
    """Stands for `wrapped`, whose methods all run on `loop`. What they give is wrapped in turn, if it is async.

    `async with` becomes `with`, `async for` becomes `for`, and `aclose` becomes `close`.
    """

    __slots__ = ("loop", "wrapped")

    def __init__(self, wrapped: Any, loop: asyncio.AbstractEventLoop) -> None:
        self.wrapped = wrapped
        self.loop = loop

    def __getattr__(self, name: str) -> Any:
        if name in self.__slots__:  # Not set yet, as in a copy.
            raise AttributeError(name)
        value = getattr(self.wrapped, "aclose" if name == "close" else name)
        if not isinstance(value, MethodType):
            return self._wrap(value)
        return functools.update_wrapper(functools.partial(self._call, value), value, updated=())

    def __dir__(self) -> list[str]:
        return ["close" if name == "aclose" else name for name in dir(self.wrapped)]

    def __repr__(self) -> str:
        return f"<blocking {self.wrapped!r}>"

    def __enter__(self) -> Any:
        return self._call(self.wrapped.__aenter__)

    def __exit__(self, *exc_info: object) -> Any:
        return self._call(self.wrapped.__aexit__, *exc_info)

    def __iter__(self) -> Iterator[Any]:
        iterator = aiter(self.wrapped)
        while (item := self._call(anext, iterator, _END)) is not _END:
            yield item

    def _call(self, method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if runs_here(self.loop):
            raise RuntimeError(
                f"{method.__name__}() would block the event loop, on which hooks, callbacks and async tools run. "
                "Use a plain `def` tool, or await the async object, such as `ctx.backend`."
            )

        async def work() -> Any:
            result = method(*map(unwrap, args), **{name: unwrap(value) for name, value in kwargs.items()})
            return await result if inspect.isawaitable(result) else result

        return self._wrap(block_on(self.loop, work, cleanup=method.__name__ in _CLEANUP))

    def _wrap(self, value: Any) -> Any:
        if value is self.wrapped:
            return self
        return Blocking(value, self.loop) if _is_async(type(value)) else value  # type: ignore[arg-type]


def unwrap(value: Any) -> Any:
    return value.wrapped if isinstance(value, Blocking) else value


@functools.lru_cache(maxsize=1024)
def _is_async(kind: type) -> bool:
    members = [member for base in kind.__mro__ for member in vars(base).values()]
    return hasattr(kind, "__aiter__") or any(map(inspect.iscoroutinefunction, members))
