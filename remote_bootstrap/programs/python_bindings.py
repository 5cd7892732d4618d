"""The namespaces and error classes that a Python program finds among its globals."""

from __future__ import annotations

from remote_bootstrap.files.lines import READ, add_lines
from remote_bootstrap.lossless import NotLossless, snapshot
from remote_bootstrap.programs.python_channel import CallRefused, encode

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Iterator

    from remote_bootstrap.programs.python_channel import Channel


def make_globals(channel: Channel, namespaces: list[dict[str, Any]]) -> dict[str, Any]:
    made: dict[str, Any] = {}
    for declared in namespaces:
        error_class = declared.get("errorClass")
        error_type: type[Exception] = RuntimeError
        if error_class:
            error_type = made[error_class["name"]] = type(error_class["name"], (Exception,), {"__module__": "__main__"})
        caller = _Caller(channel, declared["global"], error_type, error_class and error_class["memberNameProperty"])
        made[declared["global"]] = _Namespace(caller, declared["names"])
    return made


class _Caller:
    def __init__(self, channel: Channel, name: str, error_type: type[Exception], member_property: str | None) -> None:
        self.name = name
        self._channel = channel
        self._error_type = error_type
        self._member_property = member_property

    def function(self, member: str) -> Callable[..., Any]:
        label = f"{self.name}.{member}" if member.isidentifier() else f"{self.name}[{member!r}]"
        head = b'"global":%b,"name":%b,"args":' % (encode(self.name), encode(member))

        async def send(fields: bytes | NotLossless) -> Any:
            try:
                if isinstance(fields, NotLossless):
                    raise fields
                reply = await self._channel.call(fields)
            except (NotLossless, CallRefused) as refusal:
                raise self._error(member, f"{label} was not called: {refusal}") from None
            if reply.get("op") == READ:
                add_lines(reply["value"])
            if reply["ok"]:
                return reply["value"]
            raise self._error(member, reply["error"]["message"] if "error" in reply else reply["message"])

        def function(*positional: Any, **keywords: Any) -> Any:
            if len(positional) > 1 or (positional and keywords and not isinstance(positional[0], dict)):
                raise TypeError(f"{label} takes keyword arguments or one dict, as in {label}(name=value)")
            args = {**positional[0], **keywords} if positional and keywords else (*positional, keywords)[0]
            # Encoded at once, so that changing `args` before the await does not change the call.
            try:
                return send(head + encode(snapshot(args, "args")))
            except NotLossless as refusal:
                return send(refusal)

        # Python names a coroutine that was never awaited after its function.
        send.__qualname__ = function.__qualname__ = label
        function.__name__ = member
        return function

    def _error(self, member: str, message: str) -> Exception:
        error = self._error_type(message)
        error.message = message  # type: ignore[attr-defined]
        if self._member_property:
            setattr(error, self._member_property, member)
        return error


class _Namespace:
    """Declared names win over every attribute that an object has, `__class__` included."""

    def __init__(self, caller: _Caller, names: list[str]) -> None:
        object.__setattr__(self, "state", (caller, dict.fromkeys(names)))

    def __getattribute__(self, name: str) -> Any:
        if name.startswith("__") and name not in self:
            return object.__getattribute__(self, name)
        return _member(self, name, AttributeError)

    def __getitem__(self, name: str) -> Any:
        return _member(self, name, KeyError)

    def __contains__(self, name: str) -> bool:
        return name in _state(self)[1]

    def __iter__(self) -> Iterator[str]:
        return iter(_state(self)[1])

    def __dir__(self) -> list[str]:
        return list(self)

    def __repr__(self) -> str:
        return f"<{_state(self)[0].name}: {', '.join(self)}>"


def _state(namespace: _Namespace) -> tuple[_Caller, dict[str, Any]]:
    return object.__getattribute__(namespace, "state")  # type: ignore[no-any-return]


def _member(namespace: _Namespace, name: str, missing: type[Exception]) -> Any:
    caller, members = _state(namespace)
    if name not in members:
        import difflib

        nearest = difflib.get_close_matches(str(name), members, n=20, cutoff=0)
        known = f"the nearest names are {', '.join(nearest)}" if nearest else "it has none"
        raise missing(f"{caller.name} has no function {name!r}; {known}")
    if members[name] is None:
        members[name] = caller.function(name)
    return members[name]
