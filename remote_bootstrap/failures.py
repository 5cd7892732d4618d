"""How an operation fails, and how that travels."""

from __future__ import annotations

import errno as errnos

from remote_bootstrap.names import escape

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Failure(Exception):
    """A refusal with a stable code. With an `errno`, the client raises the matching `OSError` subclass."""

    def __init__(self, code: str, message: str, errno: int | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.errno = errno


class Cancelled(BaseException):
    """The client no longer wants this operation. Not an `Exception`, so that only clean-up sees it."""


def to_wire(error: BaseException) -> dict[str, Any]:
    """Error numbers differ between systems, so their names travel."""
    if isinstance(error, Failure):
        return {"code": error.code, "message": _text(error.message), "errno": errnos.errorcode.get(error.errno or 0)}
    if isinstance(error, Cancelled):
        return {"code": "ABORTED", "message": "the operation was cancelled"}
    if isinstance(error, OSError) and error.errno:
        path = escape(error.filename) if isinstance(error.filename, str) else None
        name = errnos.errorcode.get(error.errno)
        return {"code": "OS_ERROR", "message": _text(str(error.strerror)), "errno": name, "path": path}
    import traceback

    details = "".join(traceback.format_exception(type(error), error, error.__traceback__))
    return {"code": "INTERNAL", "message": _text(f"the helper failed, which is a bug in ptc-ssh:\n{details}")}


def _text(message: str) -> str:
    return message.encode("utf-8", "backslashreplace").decode()
