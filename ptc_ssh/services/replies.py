"""Checking what the host sends, which is not trusted to be well formed."""

from collections.abc import Callable
from functools import cache
from typing import Any

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from ptc_ssh.errors import OperationError

_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


class Reply(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


def checked[T](kind: type[T], value: Any) -> T:
    try:
        result: T = value if type(value) is kind else _adapter(kind).validate_python(value)
    except ValidationError as error:
        raise OperationError("BAD_REPLY", f"the host's reply is malformed: {error.errors()[0]['msg']}") from None
    return result


class Alike[T]:
    """`checked` for small replies that seldom differ. One that equals the last is not checked again."""

    def __init__(self, kind: type[T]) -> None:
        self._kind = kind
        self._last: tuple[Any, T] | None = None

    def __call__(self, value: Any) -> T:
        last = self._last
        if last is None or last[0] != value:
            last = self._last = value, checked(self._kind, value)
        return last[1]
