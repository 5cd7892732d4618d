"""Let an AI agent work on a remote build host over SSH, with programs that call local tools.

The layers, each importing only from those after it: `cli`, `integrations`, `sync` and `testing`, `session`, `tools`,
`backend`, `runtime`, `services`, `link`, `transport`, `config`, `errors`. What runs on the host is `remote_bootstrap`.
"""

import importlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ptc_ssh._public import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        """The library loads on first use, so that the CLI pays only for what its command needs."""
        if name in ("sync", "testing"):
            return importlib.import_module(f"ptc_ssh.{name}")
        if name[0].isupper() or name in ("connect", "__all__"):
            public = importlib.import_module("ptc_ssh._public")
            if hasattr(public, name):
                return globals().setdefault(name, getattr(public, name))
        raise AttributeError(f"module 'ptc_ssh' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__getattr__("__all__"), "sync", "testing"]
