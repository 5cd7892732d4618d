"""The settings of an MCP server whose tools are mounted into a registry."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from ptc_ssh.config.models import Duration, Settings

ServerName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,32}$")]


class McpServerConfig(Settings):
    """A `command` that is started on this machine, or a `url`. What may hold a secret is left out of its repr."""

    command: str | None = None
    args: tuple[str, ...] = Field((), repr=False)
    cwd: str | None = None
    env: dict[str, str] = Field({}, repr=False)
    pass_env: tuple[str, ...] = ()

    url: Annotated[str, Field(pattern=r"^https?://[^/]")] | None = Field(None, repr=False)
    headers: dict[str, str] = Field({}, repr=False)
    token_env: str | None = None

    tools: tuple[str, ...] | None = None
    start_timeout_s: Duration = 20
    timeout_s: Duration = 120

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("an MCP server needs `command` or `url`, and not both")
        others = ("headers", "token_env") if self.command else ("args", "cwd", "env", "pass_env")
        if stray := [name for name in others if getattr(self, name)]:
            raise ValueError(f"`{stray[0]}` does not go with `{'command' if self.command else 'url'}`")
        return self
