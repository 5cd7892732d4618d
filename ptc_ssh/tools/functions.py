"""Making a tool of an annotated Python function."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema

from ptc_ssh.tools.content import Output
from ptc_ssh.tools.context import ToolContext
from ptc_ssh.tools.results import ToolError
from ptc_ssh.tools.threads import call_user
from ptc_ssh.tools.tool import Tool

_PLAIN_MODULES = {"builtins", "types", "typing", "collections.abc"}


class _Untitled(GenerateJsonSchema):
    """A title for each field repeats its name, at the cost of tokens."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def tool_from_function(
    function: Callable[..., Any], *, name: str | None = None, description: str | None = None, **options: Any
) -> Tool:
    annotated = _annotated_part(function)
    name = name or annotated.__name__
    try:
        hints = get_type_hints(annotated, include_extras=True)
        returns = hints.pop("return", Any)
        context_names = [key for key, hint in hints.items() if hint is ToolContext]
        inputs = _arguments_adapter(function, hints, context_names)
        outputs = TypeAdapter(Any if returns is Output else returns)
        input_schema = inputs.json_schema(schema_generator=_Untitled)
        output_schema = outputs.json_schema(mode="serialization", schema_generator=_Untitled)
    except (NameError, TypeError, PydanticUserError) as error:
        raise TypeError(f"{name} cannot be a tool: {error}") from None
    is_async, converts = inspect.iscoroutinefunction(function), not _is_plain(returns)

    async def body(args: dict[str, Any], ctx: ToolContext) -> Any:
        try:
            keywords = inputs.validate_python(args)
        except ValidationError as error:
            problems = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
            raise ToolError(f"Bad arguments for {name}: {problems}.", "INVALID_ARGS") from None
        for key in context_names:
            keywords[key] = ctx
        value = await (function(**keywords) if is_async else call_user(ctx, partial(function, **keywords)))
        if converts and not isinstance(value, Output):
            return outputs.dump_python(value, mode="json", by_alias=True, warnings=False)
        return value

    return Tool(
        name=name,
        description=(inspect.getdoc(annotated) or "") if description is None else description,
        input_schema=input_schema,
        output_schema=output_schema or None,
        body=body,
        **options,
    )


def _annotated_part(function: Any) -> Any:
    while isinstance(function, partial):
        function = function.func
    return function if inspect.isroutine(function) else function.__call__


def _arguments_adapter(function: Callable[..., Any], hints: dict[str, Any], skipped: list[str]) -> TypeAdapter[Any]:
    """Validates arguments into keywords without calling `function`, whose own errors must not pass for bad input."""
    # What a partial binds is the user's, and may be a secret: a model neither sees nor overrides it.
    hidden = {*skipped, *(function.keywords if isinstance(function, partial) else ())}
    parameters = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.VAR_POSITIONAL):
            raise TypeError(f"arguments are passed by name, which its parameter {parameter.name!r} does not allow")
        if parameter.name not in hidden:
            kind = max(parameter.kind, parameter.KEYWORD_ONLY)
            parameters.append(parameter.replace(kind=kind, annotation=hints.get(parameter.name, Any)))

    def collect(**keywords: Any) -> dict[str, Any]:
        return keywords

    collect.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    collect.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return TypeAdapter(collect)  # type: ignore[arg-type]


def _is_plain(hint: Any) -> bool:
    """Whether it names no class that needs converting. Converting a plain value would hide that it is not JSON."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return _is_plain(arguments[0])
    if origin is Literal or hint is ...:
        return True
    return getattr(origin or hint, "__module__", "builtins") in _PLAIN_MODULES and all(map(_is_plain, arguments))
