"""Importing asyncssh, which is the longest step of a first connection."""

import ctypes.util
import functools
import importlib
import threading

# asyncssh looks for its optional libraries under these names too. Each miss runs gcc and ld, which takes 15 ms.
_NAMES_ON_WINDOWS = ("liboqs", "nettle-8", "nettle-9")
_loading = threading.Lock()  # or a second thread could put the first one's stand-in back for good


@functools.cache
def load_asyncssh() -> None:
    with _loading:
        find = ctypes.util.find_library
        ctypes.util.find_library = lambda name: None if name in _NAMES_ON_WINDOWS else find(name)
        try:
            importlib.import_module("asyncssh")
        finally:
            ctypes.util.find_library = find
