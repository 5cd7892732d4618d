"""What a tool is."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ptc_ssh.tools.content import Rendering
from ptc_ssh.tools.schema import Schema


@dataclass(frozen=True, kw_only=True, eq=False)
class BaseTool:
    name: str
    description: str = ""
    input_schema: Schema = field(default_factory=lambda: {"type": "object"})
    output_schema: Schema | None = None
    render: Callable[[dict[str, Any], Any], Rendering] | None = None
    parallel: bool | Callable[[dict[str, Any]], bool] = False
    read_only: bool = False
    destructive: bool | None = None
    escalates: bool = False
    spills: bool = True
