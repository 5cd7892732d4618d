"""Tools made of Python functions."""

import asyncio
import contextvars
import dataclasses
import datetime
import functools
import threading
from pathlib import PurePosixPath
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from ptc_ssh import Image, Output, ToolContext, ToolError, ToolRegistry
from tests.support.fake_program import offline_session


class Ticket(BaseModel):
    title: str
    due: datetime.date


@dataclasses.dataclass
class Filed:
    ticket: Ticket
    path: PurePosixPath


async def call(function, arguments=None, **options):
    registry = ToolRegistry(builtins=False)
    registry.tool(name="it", **options)(function)
    return await offline_session(registry).call("it", arguments)


def test_annotations_and_the_docstring_make_the_definition():
    registry = ToolRegistry()

    @registry.tool
    def find(
        ctx: ToolContext, schema: Annotated[str, Field(description="Where.")], kind: Literal["a", "b"] = "a"
    ) -> int:
        """Find it."""
        return 1

    tool = registry.tools["find"]
    assert find(None, "") == 1
    assert (tool.description, tool.parallel, tool.output_schema) == ("Find it.", False, {"type": "integer"})
    assert tool.parameters == {
        "type": "object",
        "additionalProperties": False,
        "required": ["schema"],
        "properties": {
            "schema": {"type": "string", "description": "Where."},
            "kind": {"type": "string", "enum": ["a", "b"], "default": "a"},
        },
    }


async def test_models_are_built_from_arguments_and_turned_back_into_json():
    async def file(ticket: Ticket, path: PurePosixPath, days: int = Field(default=1)) -> Filed:
        return Filed(Ticket(title=ticket.title, due=ticket.due + datetime.timedelta(days)), path / "x")

    result = await call(file, {"ticket": {"title": "é", "due": "2030-01-31"}, "path": "/a"})
    assert result.value == {"ticket": {"title": "é", "due": "2030-02-01"}, "path": "/a/x"}
    bad = await call(file, {"ticket": {"title": "t", "due": "soon"}, "path": "/a"})
    assert bad.error.code == "INVALID_ARGS"
    assert "ticket.due" in bad.text


async def test_every_fault_in_the_arguments_is_listed():
    def find(path: str, limit: int, tags: list[str] | None = None) -> None:
        raise AssertionError

    result = await call(find, {"limit": "5", "tags": 3, "cwd": "x"})
    assert result.error.code == "INVALID_ARGS"
    for problem in (
        "path is required",
        "limit: expected integer, got string",
        "tags: expected array or null, got integer",
        "unknown cwd (known: path, limit, tags)",
    ):
        assert problem in result.text


async def test_a_function_without_parameters_names_a_stray_argument():
    assert "unknown a (known: none)" in (await call(lambda: 1, {"a": 1})).text
    assert (await call(lambda **more: more, {"a": 1})).value == {"a": 1}


@pytest.mark.parametrize(
    ("value", "hint", "problem"),
    [
        (b"x", bytes, "result is of type bytes"),
        ({"a": [object()]}, dict, "result.a[0] is of type object"),
        ({1: 2}, dict[int, int], "keys must be strings"),
        (float("nan"), float, "result is nan"),
        ("1", int, "expected integer, got string"),
        ({"title": "t"}, Ticket, "due is required"),
    ],
)
async def test_a_result_that_would_change_or_breaks_its_schema_fails_the_call(value, hint, problem):
    def give() -> hint:
        return value

    result = await call(give)
    assert result.error.code == "INVALID_TOOL_OUTPUT"
    assert result.text.startswith("Error: it ran, but")
    assert problem in result.text


@pytest.mark.parametrize(
    ("error", "code", "message"),
    [
        (ToolError("No such ticket.", "MISSING"), "MISSING", "No such ticket."),
        (KeyError("k"), "TOOL_ERROR", "KeyError: 'k'"),
        (SystemExit(3), "TOOL_ERROR", "SystemExit: 3"),
        (StopIteration(), "TOOL_ERROR", "RuntimeError: the function raised StopIteration"),
        (ValueError("\udcff"), "TOOL_ERROR", "ValueError: \\udcff"),
    ],
)
async def test_an_exception_becomes_a_message_without_a_traceback(error, code, message):
    def fail():
        raise error

    result = await call(fail)
    assert (result.error.code, result.error.message) == (code, message)


async def test_what_a_partial_binds_stays_hidden():
    def fetch(path: str, token: str) -> str:
        """Fetch."""
        return f"{path} with {len(token)}"

    registry = ToolRegistry(builtins=False)
    registry.tool(functools.partial(fetch, token="hunter2"))
    session = offline_session(registry)
    assert "hunter2" not in str(session.tool_definitions()) + session.system_prompt()
    assert (await session.call("fetch", {"path": "a"})).value == "a with 7"
    assert (await session.call("fetch", {"path": "a", "token": ""})).is_error


def test_a_signature_that_json_cannot_fill_is_refused():
    def by_position(*paths: str): ...
    def by_object(lock: threading.Event): ...

    for function in (by_position, by_object):
        with pytest.raises(TypeError, match=f"{function.__name__} cannot be a tool"):
            ToolRegistry().tool(function)


async def test_blocking_bodies_overlap_in_threads_and_see_the_callers_context():
    registry, together, user = ToolRegistry(), threading.Barrier(32), contextvars.ContextVar("user")

    @registry.tool(parallel=True)
    def meet(ctx: ToolContext) -> str:
        together.wait(10)
        ctx.log("met")
        return ctx.wait(asyncio.sleep(0, user.get()))

    user.set("ann")
    logs = []
    results = await offline_session(registry).call_many([("meet", {})] * 32, on_log=logs.append)
    assert [result.value for result in results] == ["ann"] * 32
    assert logs == ["met"] * 32


async def test_programs_get_the_value_and_models_the_rendering():
    image = Image(b"png", "image/png")
    assert (await call(lambda: "a\nb")).text == "a\nb"
    assert (await call(lambda: {"é": [1]})).text == '{\n  "é": [\n    1\n  ]\n}'
    rendered = await call(lambda n: [n], {"n": 2}, render=lambda args, value: f"{args} gave {value}")
    assert (rendered.value, rendered.text) == ([2], "{'n': 2} gave [2]")
    both = await call(lambda: Output(1, ["one", image]))
    assert (both.value, both.text, both.content[1]) == (1, "one", image)
    assert (await call(lambda: 1, render=lambda args, value: value)).error.code == "INVALID_TOOL_OUTPUT"
