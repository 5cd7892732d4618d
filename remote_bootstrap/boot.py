"""Starting our code in an interpreter that has nothing installed: a short `-c` program, then a bundle on stdin."""

from __future__ import annotations

import gc
import marshal
import os
import sys
import zlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

TOO_OLD = 97

# It holds no quote, backslash, dollar or exclamation mark, so that every login shell passes it on as it is.
FIRST_STAGE = (
    "import sys,marshal,zlib;"
    f"sys.version_info<(3,8)and sys.exit(print(sys.executable,sys.version.split()[0],file=sys.stderr)or {TOO_OLD});"
    "f=sys.stdin.buffer;z=f.read(int(f.readline()));s,b=marshal.loads(zlib.decompress(z));exec(s);start(b,z)"
)

_SPEC: Any = sys.modules[__name__].__spec__


def pack(files: dict[str, bytes]) -> bytes:
    """A bundle of `files`, which are keyed by their path from above the package."""
    return zlib.compress(marshal.dumps((files["remote_bootstrap/loader.py"], files), 4), 3)


def payload(packed: bytes, entry: str, arguments: dict[str, Any]) -> bytes:
    """The stdin that makes `FIRST_STAGE` call `entry` with `arguments`."""
    call = marshal.dumps((entry, arguments), 4)
    return b"%d\n%s%d\n%s" % (len(packed), packed, len(call), call)


def own_bundle() -> bytes:
    """The bundle that this process was started from."""
    packed: bytes = _SPEC.loader.packed
    return packed


def resource(path: str) -> bytes:
    """A file of the package, by its path inside it."""
    data: bytes = _SPEC.loader.get_data(os.path.join(os.path.dirname(_SPEC.origin), path))
    return data


def resolve(entry: str) -> Callable[..., Any]:
    """The function that `entry` names: `files.tools.read` is `read` in `remote_bootstrap.files.tools`."""
    module, _, name = entry.replace(":", ".").rpartition(".")
    gc.disable()  # What imports make lasts, and looking through it takes a tenth of their time.
    try:
        function: Callable[..., Any] = getattr(__import__("remote_bootstrap." + module, fromlist=[name]), name)
    finally:
        gc.enable()
    return function
