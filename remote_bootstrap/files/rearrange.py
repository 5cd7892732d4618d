"""Removing, moving and copying files and trees on the host. A link is always handled as itself."""

from __future__ import annotations

import errno
import os
import stat

from remote_bootstrap.failures import Failure
from remote_bootstrap.files import nofollow, whole
from remote_bootstrap.files.fence import Fence
from remote_bootstrap.files.nofollow import Tree
from remote_bootstrap.files.staging import Staged, put_link, sync_folder, temporary_name
from remote_bootstrap.paths import is_within

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable

    from remote_bootstrap.files.fence import Place
    from remote_bootstrap.helper.call import Call


def remove(call: Call, *, path: str) -> None:
    with _removable(call, Fence(call), path) as place:
        _remove_tree(place.tree(), call.check)


def move(call: Call, *, source: str, destination: str) -> None:
    fence = Fence(call)
    with fence.place(destination, follow=False) as new, _removable(call, fence, source) as old:
        _check_destination(old, new)
        try:
            with whole.lock(new):
                os.rename(old.name, new.name, src_dir_fd=old.folder(), dst_dir_fd=new.folder(make=True))
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            _copy(call, old, new)
            _remove_tree(old.tree())
        sync_folder(new.folder())


def copy(call: Call, *, source: str, destination: str) -> None:
    fence = Fence(call)
    with fence.place(destination, follow=False) as new, fence.place(source, follow=False) as old:
        _check_destination(old, new)
        _copy(call, old, new)
        sync_folder(new.folder())


def _removable(call: Call, fence: Fence, path: str) -> Place:
    place = fence.place(path, follow=False)
    if is_within(call.helper.workspace, place.real):
        raise Failure("FS_INVALID_ARGUMENT", f"{place.shown} is the workspace or holds it; name something inside it")
    fence.check_replaceable(place.real)
    fence.check_writable(place.parent)
    return place


def _check_destination(old: Place, new: Place) -> None:
    is_folder = stat.S_ISDIR(old.status().st_mode)
    if is_within(new.real, old.real):
        raise Failure("FS_INVALID_ARGUMENT", f"{new.shown} is {old.shown} or lies inside it; choose another place")
    new.fence.check_replaceable(new.real)
    existing = new.find()
    if stat.S_ISDIR(existing.st_mode) if existing else new.names_a_folder and not is_folder:
        raise OSError(errno.EISDIR, "Is a directory; give the whole new path", new.absolute)
    if existing and is_folder:
        raise OSError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), new.absolute)


def _copy(call: Call, old: Place, new: Place) -> None:
    """A tree is built beside its place and then renamed, so that it appears whole or not at all."""
    folder = new.folder(make=True)
    is_folder = stat.S_ISDIR(old.status().st_mode)
    name = temporary_name() if is_folder else new.name
    target = Tree(folder, name, new.absolute)
    try:
        with old.tree() as source, target:
            for path, status in source.walk(old.in_sight()):
                call.check()
                try:
                    _copy_entry(call, status, source.locate(path), target.locate(path), durable=not is_folder)
                except OSError as error:
                    nofollow.name_culprit(error, old.absolute + path)
                    raise
        if is_folder:
            os.rename(name, new.name, src_dir_fd=folder, dst_dir_fd=folder)
    except BaseException:
        if is_folder and nofollow.status_of(name, folder):
            _remove_tree(target)
        raise


def _copy_entry(call: Call, status: os.stat_result, old: tuple[str, int], new: tuple[str, int], durable: bool) -> None:
    if stat.S_ISDIR(status.st_mode):
        return nofollow.make_folder(*new, status.st_mode & 0o777 | 0o700)
    if stat.S_ISLNK(status.st_mode):
        return put_link(os.readlink(old[0], dir_fd=old[1]), *new)
    nofollow.require_regular(status)
    fd, _ = nofollow.open_regular(*old)
    try:
        with Staged(new[1], status.st_mode & 0o777) as staged:
            for chunk in nofollow.chunks(fd):
                call.check()
                staged.write(chunk)
            if durable:
                os.fsync(staged.fd)
            staged.publish(new[0], replace=durable)
    finally:
        os.close(fd)


def _remove_tree(tree: Tree, check: Callable[[], None] = lambda: None) -> None:
    folders = []
    with tree:
        for path, status in tree.walk():
            check()
            if stat.S_ISDIR(status.st_mode):
                folders.append(path)
            else:
                entry, parent = tree.locate(path)
                os.unlink(entry, dir_fd=parent)
        for path in reversed(folders):
            entry, parent = tree.locate(path)
            os.rmdir(entry, dir_fd=parent)
