"""What a model is shown of a result: blocks of text and images."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field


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


def blocks(rendering: Rendering) -> tuple[Block, ...]:
    """Turn any of the forms that a rendering may take into blocks."""
    parts = [rendering] if isinstance(rendering, str | Text | Image) else rendering
    if not isinstance(parts, list | tuple) or not all(isinstance(part, str | Text | Image) for part in parts):
        raise TypeError(f"content must be a str, Text, Image or a list of them, not {rendering!r:.80}")
    return tuple(Text(part) if isinstance(part, str) else part for part in parts)


def text_of(content: Iterable[Block]) -> str:
    return "\n".join(block.text for block in content if isinstance(block, Text))
