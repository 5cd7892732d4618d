"""Keeps a text that is too long for a model where its tools can search it."""

from __future__ import annotations

import os

from remote_bootstrap.descriptors import write_all
from remote_bootstrap.names import escape

TYPE_CHECKING = False
if TYPE_CHECKING:
    from remote_bootstrap.helper.call import Call


def save(call: Call) -> str:
    """Write port 1 to a private file that goes with the session, and give its path."""
    fd, path = call.owner.new_spill()
    try:
        for chunk in iter(lambda: call.read(1), b""):
            write_all(fd, chunk)
    except BaseException:
        os.unlink(path)
        raise
    finally:
        os.close(fd)
    return escape(path)
