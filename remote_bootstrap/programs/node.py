"""The command line of a TypeScript program's process."""

from __future__ import annotations

from remote_bootstrap.boot import resource


def command(node_path: str) -> list[str]:
    """The source is an argument, so no file on the host can change it. The braces keep its names from the program."""
    return [node_path, "-e", '"use strict";{' + resource("programs/node_main.js").decode() + "}"]
