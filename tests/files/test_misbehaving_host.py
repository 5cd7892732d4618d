"""Whatever a host sends, the client writes only in its destination and holds only what it asked for."""

from contextlib import asynccontextmanager
from itertools import repeat

import pytest

from ptc_ssh.errors import OperationError
from ptc_ssh.services.fs import FileSystem
from remote_bootstrap.files.parcels import BATCH, END, FILE, FOLDER, LINK, OFFERS, Channel
from tests.support.files import Link, build, fails_with, snapshot


class ScriptedLink:
    """Stands for both a link and its one call."""

    done = False

    def __init__(self, chunks, value=None):
        self._chunks = iter(chunks)
        self._value = value or {"files": 0, "unchanged": 0, "bytes": 0, "skipped": []}

    def policy(self, sandbox):
        return None

    @asynccontextmanager
    async def open(self, op, params, policy):
        yield self

    async def call(self, op, params, policy):
        return self._value

    def can_read(self, port):
        return True

    async def read(self, port):
        return next(self._chunks, b"")

    async def write(self, port, data):
        pass

    async def result(self):
        return self._value


def stream(*entries):
    sent = []
    channel = Channel(None, sent.append, None)
    for kind, path, data, *size in (*entries, (END, "", b"")):
        if isinstance(path, list):
            channel.put_offers([(each, 0o644, 1, 0) for each in path])
            continue
        channel.put_entry(kind, path, 0o644, size[0] if size else len(data))
        channel.put(data)
    channel.flush()
    return sent


ROOT = (FOLDER, "", b"")
ATTACKS = {
    "parent": [ROOT, (FILE, "/../victim", b"x")],
    "relative": [ROOT, (FILE, "../victim", b"x")],
    "sibling": [ROOT, (FILE, "-sibling", b"x")],
    "dots": [ROOT, (FOLDER, "/..", b"")],
    "empty name": [ROOT, (FILE, "//victim", b"x")],
    "nul": [ROOT, (FILE, "/a\0", b"x")],
    "through its own link": [ROOT, (LINK, "/out", b".."), (FILE, "/out/victim", b"x")],
    "through a link that was there": [ROOT, (FILE, "/existing/victim", b"x")],
    "a link as a folder": [ROOT, (FOLDER, "/existing", b""), (FILE, "/existing/victim", b"x")],
    "a link as the root": [(LINK, "", b"..")],
    "the root again, as a link": [ROOT, (LINK, "", b"..")],
    "no root": [(FILE, "/a", b"x")],
    "more than a file": [(OFFERS, [""], b""), (FILE, "/a", b"x")],
    "a huge link": [ROOT, (LINK, "/a", b"x", 1 << 40)],
    "endless offers": [ROOT, (OFFERS, ["/a"] * (BATCH + 1), b"")],
    "a huge offer": [ROOT, (OFFERS, "", b"x", 1 << 40)],
    "an offer outside": [ROOT, (OFFERS, ["/file", "/../victim"], b"")],
    "an offer below a file": [(OFFERS, ["/a"], b"")],
    "a file cut short": [ROOT, (FILE, "/file", b"partial", 1000)],
    "an unknown kind": [ROOT, (99, "/a", b"")],
}


@pytest.mark.parametrize("entries", ATTACKS.values(), ids=ATTACKS)
async def test_a_download_changes_nothing_that_it_should_not(tmp_path, entries):
    build(tmp_path, {"victim": "old", "destination/file": "old", "destination/existing": Link("..")})
    before = snapshot(tmp_path)
    with pytest.raises((OperationError, OSError)):
        await FileSystem(ScriptedLink(stream(*entries))).download("source", tmp_path / "destination")
    assert snapshot(tmp_path) == before


async def test_a_folder_sent_for_a_file_stays_under_the_name_asked_for(tmp_path):
    await FileSystem(ScriptedLink(stream(ROOT, (FILE, "/.bashrc", b"x")))).download("notes.txt", f"{tmp_path}/")
    assert snapshot(tmp_path) == {"notes.txt": None, "notes.txt/.bashrc": b"x"}


async def test_endless_or_malformed_replies_are_refused():
    fs = FileSystem(ScriptedLink(repeat(bytes(1000)), {"path": 1}))
    for attempt in (fs.read_bytes("a", max_bytes=5000), fs.read_range("a", 0, 5000), fs.stat("a"), fs.glob("*")):
        with fails_with("BAD_REPLY"):
            await attempt
