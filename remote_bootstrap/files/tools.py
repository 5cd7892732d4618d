"""The `read`, `read_image`, `write` and `edit` tools, and the rule that a file is read before it is changed."""

from __future__ import annotations

import os
from json.encoder import encode_basestring

from remote_bootstrap.failures import Failure
from remote_bootstrap.files import diff, images, nofollow, whole, window
from remote_bootstrap.files.codes import Reporting
from remote_bootstrap.files.encoding import codec_for, encode_file, is_valid
from remote_bootstrap.files.fence import Fence
from remote_bootstrap.files.lines import MAX_LINES
from remote_bootstrap.files.replace import edit_file
from remote_bootstrap.files.whole import ABSENT
from remote_bootstrap.helper.call import WithText

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterator

    from remote_bootstrap.files.fence import Place
    from remote_bootstrap.helper.call import Call

MAX_DIFFED_BYTES = 10 * 1024 * 1024
MAX_IMAGE_BYTES = 20 * 1024 * 1024
MAX_IMAGE_SIDE = 8192
MAX_IMAGE_PIXELS = 64_000_000

_READ_VALUE = '{"path":%s,"offset":%d,"totalLines":%d,"text":"","truncated":%s,"lossy":%s}'
_BOOLEANS = "false", "true"
_READING = Reporting()
_CHANGING = Reporting("\nIf the task needs this, call again with sandbox_permissions and a justification.")


class _Seen:
    """What a session knows of files, by real path."""

    def __init__(self) -> None:
        self.versions: dict[str, str] = {}
        self.lossy: set[str] = set()


def _seen(call: Call) -> _Seen:
    return call.owner.state("files seen", _Seen)


def read(
    call: Call, *, file_path: str, offset: int = 1, limit: int | None = None, encoding: str | None = None
) -> WithText:
    """With no `limit`, all the rest of the file or an error. `add_lines` completes the value."""
    max_bytes = call.helper.settings["max_read_bytes"]
    seen = _seen(call)
    with _READING, Fence(call, only_reads=True).place(file_path) as place:
        try:
            fd, status = place.open_file()
            chunks = window.as_utf8(place.shown, _until_cancelled(call, fd), encoding)
        except FileNotFoundError:
            seen.versions.pop(place.real, None)
            raise
        except Failure as failure:
            if failure.code == "FS_NOT_TEXT":  # That counts as having looked, or nothing could overwrite the file.
                seen.versions[place.real] = whole.version_of(status)
            raise
        value = window.read_window(chunks, offset, min(limit or MAX_LINES, MAX_LINES), max_bytes)
    if offset > max(value["totalLines"], 1):
        raise Failure(
            "FS_NOT_FOUND", f"offset {offset} is past the end of {place.shown}, at line {value['totalLines']}"
        )
    if limit is None and value["truncated"]:
        raise Failure(
            "FS_TOO_LARGE",
            f"{place.shown} is more than one read returns ({max_bytes} bytes, {MAX_LINES} lines); "
            "pass offset and limit, or open the file in your program",
        )
    seen.versions[place.real] = whole.version_of(status)
    if value["lossy"]:
        seen.lossy.add(place.real)
    elif offset == 1 and not value["truncated"]:
        seen.lossy.discard(place.real)
    flags = _BOOLEANS[value["truncated"]], _BOOLEANS[value["lossy"]]
    return WithText(
        (_READ_VALUE % (encode_basestring(place.shown), offset, value["totalLines"], *flags), value["text"])
    )


def _until_cancelled(call: Call, fd: int) -> Iterator[bytes]:
    for chunk in nofollow.chunks(fd):
        call.check()
        yield chunk


def read_image(call: Call, *, file_path: str) -> dict[str, Any]:
    """The picture's bytes go to port 1."""
    with _READING, Fence(call).place(file_path) as place:
        expected = images.MEDIA_TYPES.get(os.path.splitext(place.shown)[1].lower())
        if expected is None:
            raise Failure("FS_NOT_IMAGE", f"{place.shown} must end in one of {' '.join(images.MEDIA_TYPES)}")
        data, version = whole.load(place, MAX_IMAGE_BYTES, "scale it down first")
    media_type, width, height = images.identify(data) or ("no known picture", 0, 0)
    if media_type != expected or not width * height:
        raise Failure("FS_NOT_IMAGE", f"{place.shown} is named as {expected} but holds {media_type}")
    if max(width, height) > MAX_IMAGE_SIDE or width * height > MAX_IMAGE_PIXELS:
        limits = f"{MAX_IMAGE_SIDE} a side and {MAX_IMAGE_PIXELS} in all"
        raise Failure("FS_TOO_LARGE", f"{place.shown} is {width}x{height} pixels; scale it down to {limits}")
    _seen(call).versions[place.real] = version
    call.write(1, data, last=True)
    name = os.path.basename(place.shown)
    image = {"mediaType": media_type, "bytes": len(data), "width": width, "height": height, "name": name}
    return {"path": place.shown, "image": image}


def write(
    call: Call, *, file_path: str, content: str, encoding: str | None = None, one_shot: bool = False
) -> dict[str, Any]:
    seen = _seen(call)
    with _CHANGING, Fence(call).place(file_path, write=True) as place, whole.lock(place):
        expected = None if one_shot else seen.versions.get(place.real, ABSENT)
        old = _old_bytes(place) if whole.check_target(place, expected) else None
        codec = codec_for(encoding, old or b"")
        valid = old is None or is_valid(old, codec)
        if "\ufffd" in content and (place.real in seen.lossy or not valid):
            raise Failure(
                "FS_LOSSY_WRITE",
                f"the content has U+FFFD where {place.shown} has bytes that did not decode, and writing would "
                "destroy them; use edit, or read and write with the file's encoding",
            )
        data = encode_file(content, encoding, old or b"")
        seen.versions[place.real], created = whole.store(call, place, [data], expected)
        seen.lossy.discard(place.real)
    before = old.decode(codec) if old is not None and valid and len(data) <= MAX_DIFFED_BYTES else None
    changes = None if before is None or "\0" in before else diff.unified(before, data.decode(codec))
    return {"path": place.shown, "operation": "create" if created else "update", "diff": changes}


def _old_bytes(place: Place) -> bytes | None:
    try:
        return whole.load(place, MAX_DIFFED_BYTES, "")[0]
    except (Failure, PermissionError):
        return None


def edit(
    call: Call,
    *,
    file_path: str,
    old_string: str,
    new_string: str,
    replace_all: bool = False,
    encoding: str | None = None,
    one_shot: bool = False,
) -> dict[str, Any]:
    seen = _seen(call)
    with _CHANGING, Fence(call).place(file_path, write=True) as place, whole.lock(place):
        expected = None if one_shot else seen.versions.get(place.real, ABSENT)
        version, count, before, after = edit_file(call, place, old_string, new_string, replace_all, encoding, expected)
        seen.versions[place.real] = version
    return {"path": place.shown, "replacements": count, "diff": diff.unified(before, after)}
