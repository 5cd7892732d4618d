"""What goes into a run and what comes out. The runtime knows bindings, not tools."""

import asyncio
import enum
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from ptc_ssh.config.models import SandboxMode, SandboxPolicy
from ptc_ssh.services.sandbox import SandboxFacts

Language = Literal["python", "typescript"]
FailureKind = Literal[
    "exception", "invalid-output", "output-limit", "timeout", "abort", "worker-exit", "protocol", "sandbox-unavailable"
]


class Omitted(enum.Enum):
    """Tells "take the default" from `None`, which means no deadline."""

    OMITTED = enum.auto()


class Cancellation:
    """A handle that ends the runs it was given to, with the kind `abort`."""

    def __init__(self) -> None:
        self.reason: str | None = None
        self._fired = asyncio.Event()

    @property
    def cancelled(self) -> bool:
        return self.reason is not None

    def cancel(self, reason: str = "cancelled by the caller") -> None:
        if self.reason is None:
            self.reason = reason
            self._fired.set()

    async def wait(self) -> None:
        await self._fired.wait()


@dataclass(frozen=True)
class ErrorClass:
    """The class that a program catches when a call fails, and its property that names the function."""

    name: str
    member_property: str


class ProgramCall(Protocol):
    """A checked call that a program waits on. Settle it once: by `reply`, `fail` or `run_on_host`."""

    name: str
    args: Any

    def reply(self, value: Any) -> None:
        """Send the result. A value that is not lossless JSON fails this call alone."""

    def fail(self, message: str) -> None: ...

    async def run_on_host(
        self, op: str, params: dict[str, Any], *, policy: SandboxPolicy | None, owner: int | None, copy: bool = True
    ) -> Any:
        """Have the helper run `op` and hand its outcome straight to the program; return or raise a copy of it.

        Without `copy`, a value stays on the host and this returns `None`.

        The program gets such outcomes in the order of these calls. When the run ends, an operation that is still
        under way raises `OperationError` with the code `ABORTED`; one that had finished still gives its outcome.
        """


class Dispatcher(Protocol):
    """Serves one namespace for one run, in place of calling its functions one task each."""

    def submit(self, call: ProgramCall) -> None:
        """Take the next call, in the program's order."""

    async def aclose(self) -> None:
        """The program has ended: settle what is running and drop the rest."""


@dataclass(frozen=True)
class Binding:
    """A global of the program whose members call local functions, each with one JSON argument."""

    global_name: str
    functions: Mapping[str, Callable[[Any], Awaitable[Any] | Any]]
    error_class: ErrorClass | None = None
    dispatcher: Dispatcher | None = None


@dataclass(frozen=True, kw_only=True)
class RunRequest:
    program: str
    bindings: Sequence[Binding] = ()
    cwd: str | None = None
    timeout_ms: float | Omitted | None = Omitted.OMITTED
    sandbox: SandboxPolicy | SandboxMode | None = None
    cancellation: Cancellation | None = None
    on_log: Callable[[str], None] | None = None


@dataclass(frozen=True, kw_only=True)
class RunSpec:
    """A request with everything filled in, as `Runtime.resolve` makes it."""

    program: str
    bindings: Sequence[Binding]
    cwd: str
    timeout_ms: float | None
    sandbox: SandboxPolicy
    cancellation: Cancellation | None = None
    on_log: Callable[[str], None] | None = None


@dataclass(frozen=True)
class TimeoutLimits:
    default_ms: float
    max_ms: float


@dataclass(frozen=True)
class RunError:
    kind: FailureKind
    message: str


@dataclass(frozen=True, kw_only=True)
class RunResult:
    """`has_value` tells a program that returned null from one that returned nothing."""

    logs: list[str] = field(default_factory=list)
    value: Any = None
    has_value: bool = False
    error: RunError | None = None
    sandbox: SandboxFacts
