"""The public names, which `ptc_ssh` loads on first use."""

from ptc_ssh.backend import Backend, connect
from ptc_ssh.config.models import BackendConfig, SandboxPolicy
from ptc_ssh.errors import (
    AuthenticationError,
    BootstrapError,
    ChangedHostKeyError,
    ClosedError,
    ConfigError,
    ConnectError,
    HostKeyError,
    LinkLostError,
    OperationError,
    PtcError,
    PythonNotFoundError,
    SandboxUnavailableError,
    UnknownHostKeyError,
    UnreachableError,
)
from ptc_ssh.link.host import ConnectionEvent
from ptc_ssh.runtime.runtime import Runtime
from ptc_ssh.runtime.types import (
    Binding,
    Cancellation,
    ErrorClass,
    RunError,
    RunRequest,
    RunResult,
    RunSpec,
)
from ptc_ssh.services.file_types import EditResult, FileInfo, Match, Progress, TransferResult
from ptc_ssh.services.forward import ForwardedPort
from ptc_ssh.services.jobs import Job
from ptc_ssh.services.process import Process, Terminal
from ptc_ssh.services.process_types import Collect, CollectedOutput, CompletedProcess, Exit, SpawnSpec
from ptc_ssh.services.sandbox import SandboxFacts
from ptc_ssh.session.programs import CodeResult
from ptc_ssh.session.session import Session
from ptc_ssh.tools.content import Image, Output, Text
from ptc_ssh.tools.context import ToolContext
from ptc_ssh.tools.decisions import ApprovalRequest, Ask, Deny, Replace
from ptc_ssh.tools.events import Event
from ptc_ssh.tools.registry import Registration, ToolRegistry
from ptc_ssh.tools.results import ToolError, ToolResult
from ptc_ssh.tools.tool import Tool
from ptc_ssh.transport.prompts import Prompt

__all__ = [
    "ApprovalRequest",
    "Ask",
    "AuthenticationError",
    "Backend",
    "BackendConfig",
    "Binding",
    "BootstrapError",
    "Cancellation",
    "ChangedHostKeyError",
    "ClosedError",
    "CodeResult",
    "Collect",
    "CollectedOutput",
    "CompletedProcess",
    "ConfigError",
    "ConnectError",
    "ConnectionEvent",
    "Deny",
    "EditResult",
    "ErrorClass",
    "Event",
    "Exit",
    "FileInfo",
    "ForwardedPort",
    "HostKeyError",
    "Image",
    "Job",
    "LinkLostError",
    "Match",
    "OperationError",
    "Output",
    "Process",
    "Progress",
    "Prompt",
    "PtcError",
    "PythonNotFoundError",
    "Registration",
    "Replace",
    "RunError",
    "RunRequest",
    "RunResult",
    "RunSpec",
    "Runtime",
    "SandboxFacts",
    "SandboxPolicy",
    "SandboxUnavailableError",
    "Session",
    "SpawnSpec",
    "Terminal",
    "Text",
    "Tool",
    "ToolContext",
    "ToolError",
    "ToolRegistry",
    "ToolResult",
    "TransferResult",
    "UnknownHostKeyError",
    "UnreachableError",
    "connect",
]
