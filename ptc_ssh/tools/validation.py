"""JSON Schema validation, with complaints that a model can act on."""

from typing import TYPE_CHECKING, Any

from ptc_ssh.tools.schema import Schema

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError

_MAX_PROBLEMS = 10
_JSON_TYPES = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}


class Checker:
    """A compiled schema. It never fetches a `$ref`; a schema that needs one, or is not valid, raises `ValueError`."""

    def __init__(self, schema: Schema) -> None:
        import jsonschema_rs  # Slow to import, and listing tools does not need it.

        self._schema = schema
        self._validator = jsonschema_rs.validator_for(schema, offline=True, mask="the value")
        self.accepts = self._validator.is_valid

    def complaint(self, value: Any) -> str:
        """Every way in which `value` misses the schema, on one line."""
        errors = list(self._validator.iter_errors(value))
        problems = [self._describe(error) for error in errors[:_MAX_PROBLEMS]]
        if len(errors) > _MAX_PROBLEMS:
            problems.append(f"and {len(errors) - _MAX_PROBLEMS} more")
        return "; ".join(problems)

    def _describe(self, error: "ValidationError") -> str:
        where = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in error.instance_path)
        problem = self._problem(error)
        return f"{where.removeprefix('.')}: {problem}"[:1000] if where else problem[:1000]

    def _problem(self, error: "ValidationError") -> str:
        kind: Any = error.kind
        if kind.name == "required":
            return f"{kind.property} is required"
        if kind.name == "pattern" and kind.pattern == r"\S":
            return "must not be blank"
        if not error.instance_path and error.schema_path == ["additionalProperties"]:
            known = self._schema.get("properties", {})
            unknown = [name for name in dict(error.instance) if name not in known]  # type: ignore[arg-type]
            return f"unknown {', '.join(unknown)} (known: {', '.join(known) or 'none'})"
        if expected := _expected_types(error):
            return f"expected {' or '.join(expected)}, got {_JSON_TYPES.get(type(error.instance), 'number')}"
        return error.message.removeprefix("the value ")


def _expected_types(error: "ValidationError") -> list[str]:
    """The types that would have done, if the value's type is all that is wrong."""
    kind: Any = error.kind
    if kind.name == "type":
        return list(kind.types)
    if kind.name == "anyOf":
        firsts = [branch[0] for branch in kind.context]
        options = [_expected_types(first) if first.instance_path == error.instance_path else [] for first in firsts]
        if all(options):
            return list(dict.fromkeys(name for names in options for name in names))
    return []
