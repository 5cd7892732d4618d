"""Validation that fails with one readable `ConfigError`."""

from collections.abc import Iterable, Mapping
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from ptc_ssh.errors import ConfigError


def validate[Model: BaseModel](model: type[Model], values: Mapping[str, Any], where: str = "") -> Model:
    """Build `model`. `where` says where the values came from. No value is quoted, since it may be a secret."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problems = " ".join(_describe(model, problem) for problem in error.errors())
        raise ConfigError(f"{where}: {problems}" if where else problems) from None


def suggestion(name: str, known: Iterable[str]) -> str:
    from difflib import get_close_matches

    nearest = get_close_matches(name.lower(), list(known), n=1, cutoff=0)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def _describe(model: type[BaseModel], problem: Mapping[str, Any]) -> str:
    *parents, last = problem["loc"] or [""]
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        return f"Unknown setting {key!r}.{suggestion(str(last), _keys_at(model, parents))}"
    reason = problem["msg"].removeprefix("Value error, ").replace("a valid tuple", "a list")
    return f"Bad value for {key!r}: {reason[0].lower()}{reason[1:]}." if key else f"{reason}."


def _keys_at(model: type[BaseModel], path: list[Any]) -> Iterable[str]:
    for name in path:
        if field := model.model_fields.get(name):
            for option in (field.annotation, *get_args(field.annotation)):
                if isinstance(option, type) and issubclass(option, BaseModel):
                    model = option
    return model.model_fields
