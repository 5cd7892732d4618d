"""How a file tool reports a failure: a stable code, and a message that a model can act on."""

from __future__ import annotations

import errno

from remote_bootstrap.failures import Failure
from remote_bootstrap.names import escape

_FULL = "the file is unchanged; free some space on the host, then retry"
_UNREAD = "this session has not read this file"
_BY_ERRNO = {
    errno.ENOENT: ("FS_NOT_FOUND", "check the path, or look for it with glob"),
    errno.ELOOP: ("FS_NOT_FOUND", ""),
    errno.ENOTDIR: ("FS_NOT_DIRECTORY", ""),
    errno.EISDIR: ("FS_NOT_REGULAR_FILE", "name a file; glob lists those in a folder"),
    errno.EINVAL: ("FS_NOT_REGULAR_FILE", ""),
    errno.EEXIST: ("FS_NOT_OBSERVED", "read it first, then retry"),
    errno.EACCES: ("FS_PERMISSION_DENIED", ""),
    errno.EPERM: ("FS_PERMISSION_DENIED", ""),
    errno.ENOSPC: ("FS_IO_ERROR", _FULL),
    errno.EDQUOT: ("FS_IO_ERROR", _FULL),
}


class Reporting:
    """A context manager around a tool's work. `after_denial` is added to what the sandbox says."""

    def __init__(self, after_denial: str = "") -> None:
        self._after_denial = after_denial

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Failure):
            addition = self._after_denial if error.code == "FS_SANDBOX_DENIED" else ""
            raise Failure(error.code, error.message + addition) from None
        if isinstance(error, OSError) and error.errno:
            code, advice = _BY_ERRNO.get(error.errno, ("FS_IO_ERROR", ""))
            where = f"{escape(str(error.filename))}: " if error.filename else ""
            cause = _UNREAD if error.errno == errno.EEXIST else error.strerror
            raise Failure(code, f"{where}{cause}" + (advice and f"; {advice}")) from None
