"""The settings of one backend. Every limit in the product has its default here."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from ptc_ssh.config.names import check_host, check_user

SandboxMode = Literal["read-only", "workspace-write", "danger-full-access"]
Count = Annotated[int, Field(gt=0)]
Duration = Annotated[float, Field(gt=0, allow_inf_nan=False, strict=True)]

MIB = 1024 * 1024


def _check_path(path: str) -> str:
    if not path or "\0" in path:
        raise ValueError("a path cannot be empty or hold a NUL character")
    return path


def _check_literal(path: str) -> str:
    if "*" in path or "?" in path:
        raise ValueError(f"wildcards are not expanded, so {path!r} would hide nothing; list each path, or its folder")
    return path


PolicyPath = Annotated[str, AfterValidator(_check_path)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class SandboxPolicy(Settings):
    """What confined work may touch. A bare mode name stands for a policy with that mode."""

    mode: SandboxMode = "workspace-write"
    backend: Literal["auto", "bubblewrap", "landlock"] = "auto"
    network: bool = True
    writable: tuple[PolicyPath, ...] = ()
    hide: tuple[Annotated[PolicyPath, AfterValidator(_check_literal)], ...] = ()
    unhide: tuple[PolicyPath, ...] = ()
    devices: tuple[PolicyPath, ...] = ()
    user_caches: bool = False
    writable_git_config: bool = False

    @model_validator(mode="before")
    @classmethod
    def _from_mode(cls, value: Any) -> Any:
        return {"mode": value} if isinstance(value, str) else value


class BackendConfig(Settings):
    """One backend: where it is, how to reach it, and its limits."""

    kind: str = "ssh"
    workspace: str | None = None
    options: dict[str, Any] = {}  # for kinds that other packages add

    # Reaching the host
    host: Annotated[str, AfterValidator(check_host)] | None = None
    user: Annotated[str, AfterValidator(check_user)] | None = None
    port: Annotated[int, Field(gt=0, lt=65536)] | None = None
    ssh_config: str | None = None
    transport: Literal["auto", "asyncssh", "openssh"] = "auto"
    forward_agent: bool = False
    via: tuple[str, ...] = ()
    connect_timeout_s: Duration = 20
    heartbeat_s: Duration = 5
    lease_s: Duration = 300
    busy_lease_s: Duration = 3600

    # The host's programs and environment
    python: str | None = None
    via_python: str | None = None
    program_python: str | None = None
    node: str | None = None
    provision: bool = False
    provision_channel: str = "conda-forge"
    setup: str | None = None
    login_timeout_s: Duration = 10
    env: dict[str, str] = {}
    pass_env: tuple[str, ...] = ()
    program_env: tuple[str, ...] = ()

    sandbox: SandboxPolicy = Field(default_factory=SandboxPolicy)
    program_sandbox: SandboxPolicy | None = None

    # Programs and commands
    timeout_ms: Duration = 120_000
    max_timeout_ms: Duration = 600_000
    grace_ms: Duration = 3_000
    max_output_bytes: Annotated[int, Field(ge=4)] = 64 * MIB
    max_message_bytes: Annotated[int, Field(gt=0, lt=2**32)] = 128 * MIB
    max_pending_calls: Count = 128
    max_memory_bytes: Count = 512 * MIB
    max_parallel_sub_calls: Count = 32
    max_inline_bytes: Count = 50_000
    max_collected_bytes: Count = 64_000
    max_spill_bytes: Count = 64 * MIB
    max_run_bytes: Count = 16 * MIB
    max_jobs: Count = 10
    job_retention_s: Duration = 7 * 86400

    # Files
    search_timeout_ms: Duration = 30_000
    max_search_bytes: Count = 20_000_000
    max_read_bytes: Count = 16 * MIB
    max_edit_bytes: Count = 128 * MIB

    event_log: str | None = None
