"""Where Node is, and the command line of a TypeScript program's process."""

from __future__ import annotations

import os

from remote_bootstrap.boot import resource
from remote_bootstrap.sandbox.defaults import PROVISIONED

TYPE_CHECKING = False
if TYPE_CHECKING:
    from remote_bootstrap.helper.helper import Helper


def wanted(helper: Helper, search_path: str) -> tuple[str, str]:
    """The name of Node, and where to look for it. One that was provisioned comes first."""
    return helper.settings["node"] or "node", f"{os.path.join(helper.home, PROVISIONED, 'node/bin')}:{search_path}"


def command(node_path: str) -> list[str]:
    """The source is an argument, so no file on the host can change it. The braces keep its names from the program."""
    return [node_path, "-e", '"use strict";{' + resource("programs/node_main.js").decode() + "}"]
