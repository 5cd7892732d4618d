"""Between a file's bytes and text, in such a way that writing the text back gives the same bytes."""

from __future__ import annotations

import codecs

from remote_bootstrap.failures import Failure

BOM = "\ufeff"
SNIFFED = 8192
_MARKED = ("utf-8-sig", "utf-16", "utf-32")


def _canonical(encoding: str | None) -> str:
    if not encoding:
        return "utf-8"
    try:
        # Codecs such as idna are not for files, and take no error handler.
        "a".encode(encoding).decode(encoding, "surrogateescape")
    except (LookupError, ValueError):
        message = f"{encoding!r} is not a text encoding; use a name such as utf-8, latin-1, cp1252 or utf-16"
        raise Failure("FS_INVALID_ARGUMENT", message) from None
    return codecs.lookup(encoding).name


def codec_for(encoding: str | None, head: bytes) -> str:
    """The codec for a file that starts with `head`. It keeps the byte order, and treats a BOM as a character."""
    name = _canonical(encoding)
    if name == "utf-8-sig":
        return "utf-8"
    if name in _MARKED:
        return name + ("-be" if head.startswith(BOM.encode(name + "-be")) else "-le")
    return name


def encode(text: str, codec: str, errors: str = "strict") -> bytes:
    try:
        return text.encode(codec, errors)
    except UnicodeEncodeError as error:
        message = f"{text[error.start]!r} cannot be written in {codec}; leave it out, or use another encoding"
        raise Failure("FS_INVALID_ARGUMENT", message) from None


def encode_file(text: str, encoding: str | None, old: bytes) -> bytes:
    """The bytes of a whole file, which replaces `old`."""
    if _canonical(encoding) in _MARKED and not text.startswith(BOM):
        text = BOM + text
    return encode(text, codec_for(encoding, old))


def is_valid(data: bytes, codec: str) -> bool:
    try:
        data.decode(codec)
    except UnicodeError:
        return False
    return True


def not_text(shown: str, head: bytes, codec: str) -> Failure:
    if codec == "utf-8" and head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        wide = "utf-32" if head.startswith(codecs.BOM_UTF32_LE) else "utf-16"
        return Failure("FS_NOT_TEXT", f'{shown} starts with a {wide.upper()} mark; pass encoding="{wide}"')
    return Failure("FS_NOT_TEXT", f"{shown} is not {codec} text; if it is text, pass its encoding")
