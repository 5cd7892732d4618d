"""Questions for the person who is logging in."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal

PromptKind = Literal["password", "passphrase", "challenge", "host-key"]


@dataclass(frozen=True)
class Prompt:
    """One question. Answer `host-key` with "yes" to trust the key, and any question with `None` to decline it."""

    host: str
    kind: PromptKind
    text: str
    echo: bool = False
    """Whether the answer may be shown while it is typed."""


PromptCallback = Callable[[Prompt], Awaitable[str | None] | str | None]


def no_prompts(prompt: Prompt) -> None:
    """Pass this as `prompt` to ask nobody, even where there is a terminal."""
