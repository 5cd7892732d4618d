"""The archive that a host is sent: a gzipped tar with the program in `bin`, whatever it was made from."""

import hashlib
import lzma
import re
import tarfile
import zlib
from pathlib import Path, PurePosixPath
from typing import IO, Any

from ptc_ssh.provision.catalogue import failure

_NOT_NEEDED = re.compile(r"\./(conda-meta|share/(doc|info|man)|lib/.*\.a)")


def sha256_of(file: Any) -> str:
    file.seek(0)
    return hashlib.file_digest(file, "sha256").hexdigest()


def pack(folder: Path, out: IO[bytes]) -> None:
    with _create(out) as packed:
        packed.add(folder, ".", filter=lambda entry: None if _NOT_NEEDED.fullmatch(entry.name) else _plain(entry))


def repack(path: Path, sha256: str | None, executable: str, out: IO[bytes]) -> None:
    """Take the folder that holds `bin/EXECUTABLE`, or the executable itself, from a tar with any compression."""
    with path.open("rb") as file:
        if sha256 is not None and (actual := sha256_of(file)) != sha256.strip().lower():
            raise failure(f"{path} has the SHA-256 {actual}, not {sha256}. Fetch it again.")
        file.seek(0)
        try:
            with tarfile.open(fileobj=file) as source, _create(out) as packed:
                _copy(source, packed, executable, path)
        except tarfile.TarError, EOFError, lzma.LZMAError, zlib.error:
            raise failure(f"{path} is not a whole tar archive, plain or packed with gzip, bzip2 or xz.") from None


def _copy(source: tarfile.TarFile, packed: tarfile.TarFile, executable: str, path: Path) -> None:
    entries = [(PurePosixPath(entry.name), entry) for entry in source]
    programs = [name for name, entry in entries if name.name == executable and not entry.isdir()]
    if not programs:
        raise failure(f"{path} holds no program called {executable}.")
    folder = min(programs, key=lambda name: (name.parent.name != "bin", len(name.parts))).parent
    root, into = (folder.parent, ".") if folder.name == "bin" else (folder, "bin")

    def moved(name: PurePosixPath) -> str:
        if ".." in name.parts or name.is_absolute() or not name.is_relative_to(root):
            raise failure(f"{path} names {str(name)!a}, which is outside the folder of {executable}.")
        return str(into / name.relative_to(root))

    for name, entry in entries:
        if name.is_relative_to(root) and not entry.isdev():
            data = source.extractfile(entry) if entry.isreg() else None
            entry.name = moved(name)
            if entry.islnk():
                entry.linkname = moved(PurePosixPath(entry.linkname))
            packed.addfile(_plain(entry), data)


def _create(out: IO[bytes]) -> tarfile.TarFile:
    return tarfile.open(fileobj=out, mode="w:gz", compresslevel=1, format=tarfile.GNU_FORMAT)


def _plain(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    """Without this machine's owners, and without rights for others to write."""
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = ""
    entry.mode = 0o755 if entry.isdir() or entry.mode & 0o100 else 0o644
    return entry
