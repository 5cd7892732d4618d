"""Let an AI agent work on a remote build host over SSH, with programs that call local tools.

The layers, each importing only from those after it: `cli`, `integrations`, `sync` and `testing`, `session`, `tools`,
`backend`, `runtime`, `services`, `link`, `transport`, `config`, `errors`. What runs on the host is `remote_bootstrap`.
"""

import importlib

TYPE_CHECKING = False

_EXPORTS = {
    "backend": ("Backend", "connect"),
    "config.models": ("BackendConfig", "SandboxPolicy"),
    "errors": (
        "AuthenticationError", "BootstrapError", "ChangedHostKeyError", "ClosedError", "ConfigError", "ConnectError",
        "HostKeyError", "LinkLostError", "OperationError", "PtcError", "PythonNotFoundError", "SandboxUnavailableError",
        "UnknownHostKeyError", "UnreachableError",
    ),
    "link.host": ("ConnectionEvent",),
    "runtime.types": (
        "Binding", "Cancellation", "ErrorClass", "RunError", "RunRequest", "RunResult", "RunSpec", "SandboxFacts",
    ),
    "runtime.runtime": ("Runtime",),
    "services.process_types": ("Collect", "SpawnSpec"),
    "session.programs": ("CodeResult",),
    "session.session": ("Session",),
    "tools.content": ("Image", "Output", "Text"),
    "tools.context": ("ToolContext",),
    "tools.decisions": ("ApprovalRequest", "Ask", "Deny", "Replace"),
    "tools.events": ("Event",),
    "tools.registry": ("Registration", "ToolRegistry"),
    "tools.results": ("ToolError", "ToolResult"),
    "tools.tool": ("Tool",),
    "transport.prompts": ("Prompt",),
}  # fmt: skip
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    """Names load on first use, so that the CLI starts quickly."""
    if name in ("sync", "testing"):
        return importlib.import_module(f"ptc_ssh.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'ptc_ssh' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"ptc_ssh.{_HOMES[name]}"), name)
    return value
