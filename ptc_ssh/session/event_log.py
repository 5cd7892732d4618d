"""Events as JSON Lines, each line with the format's version."""

import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ptc_ssh.errors import ConfigError
from ptc_ssh.link import codec
from ptc_ssh.tools.events import Event
from ptc_ssh.tools.results import logger

VERSION = 1
_END_OF_TIME = 1e11
_FIELDS: dict[str, Any] = {
    "type": str,
    "time": int | float,
    "session_id": str,
    "agent": str,
    "name": str,
    "call_id": str,
    "parent_id": str | None,
    "root_id": str,
    "data": dict,
}


class EventLog:
    """Each event is one unbuffered append, so a crash loses nothing and sessions can share a file."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path).expanduser()
        self._failing = False
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._file = open(self._path, "a+b", 0, opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
        except OSError as error:
            raise ConfigError(f"Cannot open the event log {self._path}: {error.strerror}. Set event_log.") from None
        try:
            self._torn = self._prepare()
        except OSError as error:
            self._file.close()
            raise ConfigError(f"Cannot make the event log {self._path} private: {error.strerror}.") from None

    def __call__(self, event: Event) -> None:
        line = codec.dumps({"v": VERSION, **{name: getattr(event, name) for name in _FIELDS}}) + b"\n"
        if self._torn:
            line = b"\n" + line
        try:
            self._torn = self._file.write(line) != len(line)
            self._failing = False
        except OSError as error:
            if not self._failing:
                logger.warning("Events are being lost: cannot write to %s: %s", self._path, error.strerror)
            self._failing = True

    def close(self) -> None:
        self._file.close()

    def _prepare(self) -> bool:
        """Keep an existing file from other users. True if its last line was cut short."""
        fd = self._file.fileno()
        status = os.fstat(fd)
        if not stat.S_ISREG(status.st_mode):
            return False
        os.fchmod(fd, 0o600)
        return status.st_size > 0 and os.pread(fd, 1, status.st_size - 1) != b"\n"


def read_events(lines: Iterable[bytes]) -> Iterator[Event | int]:
    """Each event of a log, or the number of a line that is not one."""
    for number, line in enumerate(lines, 1):
        line = line.removeprefix(b"\xef\xbb\xbf").strip()
        if not line:
            continue
        try:
            record = codec.loads(line)
        except ValueError:
            record = None
        if isinstance(record, dict) and record.get("v", VERSION) != VERSION:
            raise ConfigError(f"Line {number} is in version {record['v']!r:.20} of the log format. Upgrade ptc-ssh.")
        if _is_event(record):
            yield Event(**{name: record[name] for name in _FIELDS})
        else:
            yield number


def _is_event(record: Any) -> bool:
    return (
        isinstance(record, dict)
        and all(isinstance(record.get(name, ...), kind) for name, kind in _FIELDS.items())
        and 0 <= record["time"] < _END_OF_TIME
    )
