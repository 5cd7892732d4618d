"""What a model is shown of a result: blocks of text and images."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ptc_ssh.link import codec

_INDENT_UP_TO = 8192


@dataclass(frozen=True, slots=True)
class Text:
    text: str


@dataclass(frozen=True, slots=True)
class Image:
    """An encoded picture, such as the bytes of a PNG file."""

    data: bytes = field(repr=False)
    media_type: str


Block = Text | Image
Rendering = str | Block | Sequence[str | Block]


@dataclass(frozen=True, slots=True)
class Output:
    """Return it from a tool to give programs `value` and models `content`."""

    value: Any
    content: Rendering


def blocks(rendering: Rendering) -> tuple[Block, ...]:
    """Turn any of the forms that a rendering may take into blocks."""
    parts = [rendering] if isinstance(rendering, str | Text | Image) else rendering
    if not isinstance(parts, list | tuple) or not all(isinstance(part, str | Text | Image) for part in parts):
        raise TypeError(f"content must be a str, Text, Image or a list of them, not {rendering!r:.80}")
    return tuple(Text(part) if isinstance(part, str) else part for part in parts)


def text_of(content: Iterable[Block]) -> str:
    return "\n".join(block.text for block in content if isinstance(block, Text))


def default_rendering(value: Any) -> str:
    """A string as it is, and anything else as JSON: indented, unless it is so long that the spaces would cost much."""
    if isinstance(value, str):
        return value
    compact = codec.dumps(value)
    return compact.decode() if len(compact) > _INDENT_UP_TO else codec.dumps_indented(value).decode()


def encode_text(text: str) -> bytes:
    return text.encode("utf-8", "backslashreplace")


def is_longer(text: str, limit: int) -> bool:
    """Whether it takes over `limit` bytes, without encoding it where its length settles that."""
    return len(text) > limit or (len(text) * 4 > limit and len(encode_text(text)) > limit)


def head_and_tail(data: bytes, limit: int, whereabouts: str = "") -> str:
    """At most `limit` bytes of `data`, around a note of what was left out."""
    keep = max(limit - len(whereabouts.encode()) - 48, 0) // 2
    head, tail = data[:keep].decode("utf-8", "ignore"), data[len(data) - keep :].decode("utf-8", "ignore")
    omitted = len(data) - len(head.encode()) - len(tail.encode())
    return f"{head}\n[{omitted} bytes left out.{whereabouts and ' '}{whereabouts}]\n{tail}"
