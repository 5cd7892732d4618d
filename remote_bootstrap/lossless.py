"""Which values cross between a program and its tools unchanged. The client and Python programs share this rule."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_DEPTH = 128
INT64 = range(-(2**63), 2**64)
"""Signed and unsigned 64-bit integers."""
JS_SAFE = range(1 - 2**53, 2**53)
"""The integers that a JavaScript number tells apart."""

_INFINITY = float("inf")
_REMEDIES = {
    "set": "use sorted(...) or list(...)",
    "bytes": "decode it, or encode it as base64",
    "coroutine": "await it first",
    "datetime": "use .isoformat()",
    "PosixPath": "use str(...)",
    "ndarray": "use .tolist()",
}


class NotLossless(ValueError):
    """The message gives the path to the value at fault, and why it cannot travel."""


class _Refusal(Exception):
    def __init__(self, reason: str) -> None:
        self.reason = reason
        self.trail: list[tuple[object, object]] = []  # (container, key), innermost first


def snapshot(value: Any, root: str = "value", integers: range = INT64) -> Any:
    """A deep copy of `value` in the plain JSON types, or `NotLossless` with a path that starts at `root`."""
    try:
        return _copy(value, MAX_DEPTH, integers)
    except _Refusal as refusal:
        raise NotLossless(_describe(refusal, root)) from None


def _copy(value: Any, room: int, integers: range) -> Any:
    kind = type(value)
    if kind is str:
        return value if value.isascii() else _text(value, "holds")
    if kind is int:
        if integers.start <= value < integers.stop:
            return value
        limit = "too large for JavaScript to hold exactly" if integers == JS_SAFE else "of more than 64 bits"
        raise _Refusal(f"is an integer {limit}; send it as a string")
    if value is None or kind is bool:
        return value
    if kind is float:
        if -_INFINITY < value < _INFINITY:
            return value
        raise _Refusal(f"is {value}, which JSON has no number for; use null or a string")
    if isinstance(value, (dict, list, tuple)):
        if not room:
            raise _Refusal(f"is nested more than {MAX_DEPTH} deep")
        return (_object if isinstance(value, dict) else _array)(value, room - 1, integers)
    # An enum member or a numpy float equals its plain value, so nothing is lost.
    for base, plain in ((str, str.__str__), (int, int.__int__), (float, float.__float__)):
        if isinstance(value, base):
            return _copy(plain(value), room, integers)  # type: ignore[arg-type]
    remedy = _REMEDIES.get(kind.__name__, "convert it to a dict, list, string or number")
    raise _Refusal(f"is of type {kind.__name__}, which is not JSON; {remedy}")


def _array(value: Any, room: int, integers: range) -> Any:
    copy: list[Any] = []
    try:
        for item in value:
            copy.append(_copy(item, room, integers))
    except _Refusal as refusal:
        refusal.trail.append((value, len(copy)))
        raise
    return copy


def _object(value: Any, room: int, integers: range) -> Any:
    copy = {}
    for key, item in value.items():
        if type(key) is not str or not key.isascii():
            if not isinstance(key, str):
                raise _Refusal(f"has the key {key!r:.40} of type {type(key).__name__}; keys must be strings")
            key = _text(str.__str__(key), "has a key with")
        try:
            copy[key] = _copy(item, room, integers)
        except _Refusal as refusal:
            refusal.trail.append((value, key))
            raise
    return copy


def _text(text: str, verb: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise _Refusal(f"{verb} a lone surrogate at index {error.start}, which is not valid Unicode") from None
    return text


def _describe(refusal: _Refusal, root: str) -> str:
    steps = [root]
    seen = set()
    reason = refusal.reason
    for container, key in reversed(refusal.trail):
        # A cycle shows as too much depth, which spares every other value the cost of looking for one.
        if id(container) in seen:
            reason = "contains itself, and JSON has no cycles"
            break
        seen.add(id(container))
        steps.append(f".{key}" if isinstance(key, str) and key.isidentifier() else f"[{key!r}]")
    if len(steps) > 16:
        steps[8:-4] = ["..."]
    return f"{''.join(steps)} {reason}"
