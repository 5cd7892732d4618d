"""How a call ends."""

from ptc_ssh.errors import OperationError


class ToolError(OperationError):
    """Raise it in a tool to fail the call with exactly this message."""

    def __init__(self, message: str, code: str = "TOOL_ERROR") -> None:
        super().__init__(code, message)
