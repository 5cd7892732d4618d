"""The first code that a fresh interpreter runs: it makes the bundle importable and calls the entry point.

This file is executed from the bundle itself, so it can import nothing of ours at the top.
"""

from __future__ import annotations

import marshal
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_ModuleSpec: Any = type(sys.__spec__)  # without the cost of importing importlib


class BundleImporter:
    """Imports `remote_bootstrap` from memory, so no file on the host can change it."""

    def __init__(self, files: dict[str, bytes], packed: bytes) -> None:
        self.files = files
        self.packed = packed

    def find_spec(self, name: str, path: object = None, target: object = None) -> Any:
        stem = name.replace(".", "/")
        for origin, is_package in ((stem + ".py", False), (stem + "/__init__.py", True)):
            if origin in self.files:
                return _ModuleSpec(name, self, origin=origin, is_package=is_package)
        return None

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        origin = module.__spec__.origin
        exec(compile(self.files[origin], f"<{origin}>", "exec", dont_inherit=True), module.__dict__)

    def get_data(self, path: str) -> bytes:
        return self.files[path]


def start(files: dict[str, bytes], packed: bytes) -> None:
    sys.meta_path.insert(0, BundleImporter(files, packed))
    stdin = sys.stdin.buffer
    entry, arguments = marshal.loads(stdin.read(int(stdin.readline())))
    from remote_bootstrap.boot import resolve

    resolve(entry)(**arguments)
