"""What a tool is."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ptc_ssh.tools.content import Rendering
from ptc_ssh.tools.escalation import ESCALATION_FIELDS
from ptc_ssh.tools.schema import Schema
from ptc_ssh.tools.validation import Checker

if TYPE_CHECKING:
    from ptc_ssh.tools.context import ToolContext

RUN_CODE = "run_code"


@dataclass(frozen=True, kw_only=True, eq=False)
class BaseTool:
    name: str
    description: str = ""
    input_schema: Schema = field(default_factory=lambda: {"type": "object"})
    output_schema: Schema | None = None
    """`None` means any JSON."""
    render: Callable[[dict[str, Any], Any], Rendering] | None = None
    """From the arguments and the value to what a model is shown. By default a string as it is, and otherwise JSON."""
    parallel: bool | Callable[[dict[str, Any]], bool] = False
    read_only: bool = False
    destructive: bool | None = None
    escalates: bool = False
    """Whether a call may ask for a wider sandbox, which the body then finds in `ToolContext.sandbox`."""
    spills: bool = True
    """Whether long text is moved to a file on the host, leaving its head and tail for the model."""

    @cached_property
    def parameters(self) -> Schema:
        """The schema that models are shown and that arguments must meet."""
        schema = {"type": "object", **self.input_schema}
        schema["properties"] = {**schema.get("properties", {}), **(ESCALATION_FIELDS if self.escalates else {})}
        return schema

    @cached_property
    def input_checker(self) -> Checker:
        return Checker(self.parameters)

    @cached_property
    def output_checker(self) -> Checker | None:
        return Checker(self.output_schema) if self.output_schema else None


@dataclass(frozen=True, kw_only=True, eq=False)
class Tool(BaseTool):
    """A local tool, given by plain JSON Schemas. A `body` that is not `async` runs in a thread."""

    body: "Callable[[dict[str, Any], ToolContext], Any]"
