"""known_hosts files, read as `ssh` reads them: a line that makes no sense is skipped."""

import base64
import hmac
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from asyncssh import SSHKey
from asyncssh.pattern import WildcardPatternList
from asyncssh.public_key import decode_ssh_public_key

_LINE = re.compile(r"\s*(@cert-authority|@revoked)?\s*([^\s#@]\S*)\s+\S+\s+(\S+)")


@dataclass(frozen=True)
class Entry:
    marker: str | None
    key: SSHKey
    file: str
    line: int


def split_files(text: str) -> list[str]:
    """`ssh -G` joins file names with spaces, which a name may hold too."""
    files: list[str] = []
    for piece in re.split(r" (?=[/~])", text) if text else ():
        words = piece.split(" ")
        files += words if os.path.isfile(words[0]) and not os.path.exists(piece) else [piece]
    return files


def look_up(files: Iterable[str], name: str) -> Iterator[Entry]:
    for file in files:
        try:
            lines = Path(file).read_bytes().decode(errors="replace").split("\n")
        except OSError:
            continue
        for number, line in enumerate(lines, 1):
            try:
                if (match := _LINE.match(line)) and _matches(match[2], name):
                    yield Entry(match[1], decode_ssh_public_key(base64.b64decode(match[3])), file, number)
            except ValueError:
                continue


def record(file: str, name: str, key: SSHKey, *, hashed: bool) -> None:
    if hashed:
        name = _hash(name, os.urandom(20))
    path = Path(file)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    with path.open("a+b") as stream:
        stream.seek(max(stream.tell() - 1, 0))
        lead = b"" if stream.read(1) in (b"", b"\n") else b"\n"
        stream.write(b"%s%s %s %s\n" % (lead, name.encode(), key.algorithm, base64.b64encode(key.public_data)))


def _matches(patterns: str, name: str) -> bool:
    if patterns.startswith("|1|"):
        return patterns == _hash(name, base64.b64decode(patterns.split("|")[2]))
    patterns = patterns.lower()
    if re.search(r"[*?!]", patterns):
        return WildcardPatternList(patterns).matches(name)
    return name in patterns.split(",")


def _hash(name: str, salt: bytes) -> str:
    digest = hmac.digest(salt, name.encode(), "sha1")
    return f"|1|{base64.b64encode(salt).decode()}|{base64.b64encode(digest).decode()}"
