"""The sandbox's rules, applied by an unconfined process.

A path is resolved, the real path is checked, and then that path is opened with links refused. A link that is
swapped in after the check therefore fails the operation instead of redirecting it.
"""

from __future__ import annotations

import errno
import os

from remote_bootstrap.failures import Failure
from remote_bootstrap.files import nofollow
from remote_bootstrap.names import escape, unescape
from remote_bootstrap.paths import is_within
from remote_bootstrap.sandbox.layout import FULL_ACCESS, HIDDEN, WRITE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable

    from remote_bootstrap.helper.call import Call

_MAX_LINKS = 40
_MAX_PATH = 4096


def denial(message: str) -> Failure:
    return Failure("FS_SANDBOX_DENIED", message, errno.EACCES)


class Fence:
    """The view of one operation."""

    def __init__(self, call: Call, *, only_reads: bool = False) -> None:
        self._helper = call.helper
        self._layout = call.sandbox.layout_for(call.arrived_at if only_reads else None)
        # The layout has just found the workspace to be a folder. A link swapped in above it fails the opening.
        workspace = call.helper.workspace
        self._known = workspace.rstrip("/") if self._layout.present.get(workspace) else ""

    def place(self, path: str, *, follow: bool = True, write: bool = False) -> Place:
        """Where a caller's `path` leads. Without `follow`, a link at its end stands for itself."""
        if not path:
            raise nofollow.os_error(errno.ENOENT, "The path is empty")
        if "\0" in path:
            raise nofollow.os_error(errno.EINVAL, "A path cannot hold a NUL character")
        if len(path) > 4 * _MAX_PATH:
            raise nofollow.os_error(errno.ENAMETOOLONG)
        absolute = self._helper.path(unescape(path))
        real = self.resolve(absolute, follow)
        workspace = self._helper.workspace
        # Without this, a write would quietly make an empty one.
        if not self._known and is_within(real, workspace) and not os.path.isdir(workspace):
            message = f"the workspace {escape(workspace)} no longer exists; restore it, then connect again"
            raise Failure("NO_WORKSPACE", message, errno.ENOENT)
        self.check(real, write)
        return Place(self, absolute, real)

    def resolve(self, absolute: str, follow: bool = True) -> str:
        """Like `realpath`, except that a link which is out of sight is not read."""
        real = self._known if absolute.startswith(self._known + "/") else ""
        pending = absolute[len(real) :].rstrip("/").split("/")[::-1]
        links = 0
        while pending:
            name = pending.pop()
            if name == "..":
                real = real.rpartition("/")[0]
            elif name not in ("", "."):
                step = f"{real}/{name}"
                target = _read_link(step) if pending or follow else None
                if target is None:
                    real = step
                    continue
                self.check(step)
                links += 1
                if links > _MAX_LINKS:
                    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), absolute)
                real = "" if target.startswith("/") else real
                pending += target.split("/")[::-1]
        return real or "/"

    def visible(self, real: str) -> bool:
        return self._layout.access(real) != HIDDEN and not self._is_private_process(real)

    def hides_below(self, real: str) -> bool:
        return real in ("/", "/proc") or any(is_within(hidden, real) for hidden in self._layout.hidden)

    def check(self, real: str, write: bool = False) -> None:
        refusal = self._layout.refusal(real, write)
        if refusal:
            raise denial(f"{escape(real)} cannot be {'changed' if write else 'read'}: {refusal}")
        if self._is_private_process(real):
            raise denial(f"{escape(real)} describes a process, which file operations do not serve; use a command")

    def check_writable(self, real: str) -> None:
        self.check(real, True)

    def check_replaceable(self, real: str) -> None:
        """For taking an entry away, or putting a link or a whole tree there. Guarded paths below need not exist."""
        self.check(real, True)
        below = real + "/"
        if any(access < WRITE and path.startswith(below) for path, access in self._layout.rules.items()):
            raise denial(
                f"{escape(real)} holds paths that the sandbox protects, so it cannot be moved, removed or replaced; "
                "work on its other contents, or use the danger-full-access mode"
            )

    def _is_private_process(self, real: str) -> bool:
        """The helper's own entries would give away the link's secret, and others' are not what commands see."""
        if not real.startswith("/proc/"):
            return False
        number = real.split("/")[2]
        return number.isdigit() and (self._layout.mode != FULL_ACCESS or os.path.exists(f"/proc/self/task/{number}"))


def _tidied(absolute: str) -> str:
    return "/" + "/".join([name for name in absolute.split("/") if name not in ("", ".")])


def _read_link(path: str) -> str | None:
    try:
        return os.readlink(path)
    except OSError:
        return None


class Place:
    """A checked path. As a context manager, it closes what it opened and names itself in errors."""

    def __init__(self, fence: Fence, absolute: str, real: str) -> None:
        self.fence = fence
        self.real = real
        self.names_a_folder = absolute.endswith(("/", "/."))
        self.absolute = real if absolute == real else _tidied(absolute)
        self.shown = escape(self.absolute)
        parent, _, name = real.rpartition("/")
        self.parent, self.name = parent or "/", name or "."
        self._folder: int | None = None
        self._files: list[int] = []

    def __enter__(self) -> Place:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        for fd in self._files if self._folder is None else (*self._files, self._folder):
            os.close(fd)
        nofollow.name_culprit(error, self.absolute)

    def folder(self, *, make: bool = False) -> int:
        """The folder that holds it."""
        if self._folder is None:
            try:
                self._folder = nofollow.open_folder(self.parent, None, self.fence.check_writable if make else None)
            except OSError as error:
                nofollow.name_culprit(error, self.absolute)
                raise
        return self._folder

    def find(self) -> os.stat_result | None:
        try:
            return self.status()
        except FileNotFoundError:
            return None

    def status(self) -> os.stat_result:
        return os.stat(self.name, dir_fd=self.folder(), follow_symlinks=False)

    def open_file(self) -> tuple[int, os.stat_result]:
        nofollow.require_regular(self.status())  # first, since merely opening a device can do something
        fd, status = nofollow.open_regular(self.name, self.folder())
        self._files.append(fd)
        return fd, status

    def open_listing(self) -> int:
        self._files.append(os.open(self.name, nofollow.LISTABLE, dir_fd=self.folder()))
        return self._files[-1]

    def tree(self) -> nofollow.Tree:
        return nofollow.Tree(self.folder(), self.name, self.absolute)

    def in_sight(self) -> Callable[[str], bool] | None:
        """A test for the paths of its tree, if the sandbox hides any."""
        return (lambda path: self.fence.visible(self.below(path))) if self.fence.hides_below(self.real) else None

    def below(self, path: str) -> str:
        """The real path of an entry of the `Tree` at this place."""
        return self.real.rstrip("/") + path if path else self.real
