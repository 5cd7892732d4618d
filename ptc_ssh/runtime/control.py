"""The client's end of a program's control channel, without I/O. The program is hostile: each frame is checked here."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ptc_ssh.config.models import BackendConfig
from ptc_ssh.link import codec
from ptc_ssh.runtime.types import Binding, RunError
from remote_bootstrap.lossless import MAX_DEPTH
from remote_bootstrap.wire.frames import WireError
from remote_bootstrap.wire.records import RecordReader, record

_PROGRAM_KINDS = ("exception", "invalid-output", "output-limit")


class ProtocolViolation(Exception):
    """Illegal or over-budget control traffic. The run cannot go on."""


@dataclass(slots=True)
class CallFrame:
    id: int
    global_name: str
    name: str
    args: Any


@dataclass(slots=True)
class LogFrame:
    text: str


@dataclass(slots=True)
class DoneFrame:
    value: Any = None
    has_value: bool = False
    error: RunError | None = None


Frame = CallFrame | LogFrame | DoneFrame


class Control:
    def __init__(self, bindings: Sequence[Binding], config: BackendConfig) -> None:
        self._bindings = bindings
        self._config = config
        self._declared = {binding.global_name: binding.functions for binding in bindings}
        self._records = RecordReader(config.max_message_bytes)
        self._ready = False
        self._done = False
        self._broken = False
        self._last_id = 0
        self._pending: dict[int, int] = {}  # the size of each unanswered call
        self._pending_bytes = 0

    def boot(self, code: str) -> bytes:
        """The first frame for the program. It holds names only."""
        data = {
            "code": code,
            "namespaces": [_declaration(binding) for binding in self._bindings],
            "maxOutputBytes": self._config.max_output_bytes,
            "maxMessageBytes": self._config.max_message_bytes,
            "maxPendingCalls": self._config.max_pending_calls,
        }
        return self._frame({"type": "boot", "data": data}, "the program")

    def reply(self, call_id: int, value: Any) -> bytes:
        return self._frame({"type": "reply", "id": call_id, "ok": True, "value": value}, "a tool's result")

    def failure(self, call_id: int, message: str) -> bytes:
        return self._frame({"type": "reply", "id": call_id, "ok": False, "message": message}, "a tool's error")

    def release(self, call_id: int) -> bool:
        """Stop counting a call as unanswered. False if that has been done before."""
        size = self._pending.pop(call_id, None)
        self._pending_bytes -= size or 0
        return size is not None

    def receive(self, data: bytes) -> Iterator[Frame]:
        """The frames that `data` completes, each checked only once the one before it has been dealt with."""
        if self._broken:
            return
        self._records.feed(data)
        self._broken = True  # unless all of it passes: after a violation, nothing more is read or kept
        try:
            for body in iter(self._records.next, None):
                frame = self._check(body)
                if frame is not None:
                    yield frame
            self._broken = False
        except WireError as error:
            raise ProtocolViolation(f"{error} (max_message_bytes)") from None

    def _frame(self, message: dict[str, Any], what: str) -> bytes:
        body = codec.dumps(message)
        if len(body) > self._config.max_message_bytes:
            limit = self._config.max_message_bytes
            raise ProtocolViolation(f"{what} takes {len(body)} bytes, over the limit of {limit} (max_message_bytes)")
        return record(body)

    def _check(self, body: bytearray) -> Frame | None:
        try:
            message = codec.loads(body)
        except ValueError:
            raise ProtocolViolation("a frame is not valid JSON in UTF-8") from None
        kind = message.get("type") if isinstance(message, dict) else None
        if not isinstance(kind, str):
            raise ProtocolViolation("a frame is not an object with a type")
        if self._done or self._ready == (kind == "ready"):
            place = "after `done`" if self._done else "after `ready`" if self._ready else "before `ready`"
            raise ProtocolViolation(f"a {kind[:40]!r} frame came {place}")
        match kind:
            case "call":
                return self._check_call(message, body)
            case "log" if isinstance(message.get("text"), str):
                return LogFrame(message["text"])
            case "done":
                self._done = True
                return _check_done(message, body)
            case "ready":
                self._ready = True
                return None
        raise ProtocolViolation(f"a {kind[:40]!r} frame is unknown or malformed")

    def _check_call(self, message: dict[str, Any], body: bytearray) -> CallFrame:
        call_id, global_name, name = message.get("id"), message.get("global"), message.get("name")
        if type(call_id) is not int or call_id != self._last_id + 1:
            raise ProtocolViolation(f"a call does not have the next id, {self._last_id + 1}")
        if not (isinstance(global_name, str) and isinstance(name, str) and "args" in message):
            raise ProtocolViolation("a call lacks its global, name or args")
        if name not in self._declared.get(global_name, ()):
            raise ProtocolViolation(f"a call names {name[:80]!r} of {global_name[:80]!r}, which is not declared")
        if len(self._pending) >= self._config.max_pending_calls:
            raise ProtocolViolation(f"more than {len(self._pending)} calls are unanswered (max_pending_calls)")
        if self._pending_bytes + len(body) > self._config.max_message_bytes:
            limit = self._config.max_message_bytes
            raise ProtocolViolation(f"unanswered calls take more than {limit} bytes (max_message_bytes)")
        _check_depth(message["args"], body)
        self._last_id = call_id
        self._pending[call_id] = len(body)
        self._pending_bytes += len(body)
        return CallFrame(call_id, global_name, name, message["args"])


def _declaration(binding: Binding) -> dict[str, Any]:
    declared: dict[str, Any] = {"global": binding.global_name, "names": list(binding.functions)}
    if error_class := binding.error_class:
        declared["errorClass"] = {"name": error_class.name, "memberNameProperty": error_class.member_property}
    return declared


def _check_done(message: dict[str, Any], body: bytearray) -> DoneFrame:
    match message:
        case {"error": {"kind": kind, "message": str(text)}} if kind in _PROGRAM_KINDS:
            return DoneFrame(error=RunError(kind, text))
        case {"error": _}:
            raise ProtocolViolation(f"`done` may claim only {', '.join(_PROGRAM_KINDS)}, with a message")
        case {"value": value}:
            _check_depth(value, body)
            return DoneFrame(value, has_value=True)
    return DoneFrame()


def _check_depth(value: Any, body: bytearray) -> None:
    """The parser has refused all else that is not lossless."""
    if len(body) <= 2 * MAX_DEPTH:
        return
    level: list[Any] = [[value]]
    for _ in range(MAX_DEPTH + 1):
        level = [
            inner
            for outer in level
            for inner in (outer if type(outer) is list else outer.values())
            if type(inner) is dict or type(inner) is list
        ]
        if not level:
            return
    raise ProtocolViolation(f"a value is nested more than {MAX_DEPTH} deep")
