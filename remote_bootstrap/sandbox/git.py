"""The parts of the workspace's repository through which git would run a command later, outside the sandbox."""

from __future__ import annotations

import os
import re
import stat

from remote_bootstrap.paths import is_within
from remote_bootstrap.sandbox.watch import Watch

_MAX_FILE = 1024 * 1024
_MAX_REPOSITORIES = 1000


def _settings(text: str, key: str) -> list[str]:
    """Every value of `key` in git's config syntax, whatever its section."""
    found = re.findall(rf'(?im)^(?:\s*\[[^\]\n]*\])?[ \t]*{key}[ \t]*=[ \t]*(?:"([^"\n]*)"|([^#;\n]*))', text)
    return [value for value in (quoted or bare.strip() for quoted, bare in found) if value]


class Survey:
    """One look at the repository, which holds while `watch` does."""

    def __init__(self, workspace: str, made_inside: bool) -> None:
        self.watch = Watch()
        self.outside: str | None = None
        """The repository's own folder, if the workspace is a linked worktree or a submodule of one elsewhere."""
        self.fixed: list[str] = []
        self.configs: list[str] = []
        self.required: list[tuple[str, bool]] = []
        """Paths that git would heed but that are absent, and whether each is a folder."""
        self.redirects: list[str] = []
        """Where a `commondir` file would lead git to other hooks and config. Git itself puts none there."""
        self._visited: set[str] = set()
        self._workspace = workspace
        self.exists = self.watch.note(workspace + "/.git", False) is not None
        if self.exists and not made_inside:
            self._worktree(workspace)

    def _read(self, path: str) -> str:
        if self.watch.note(path) is None:
            return ""
        try:
            with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                is_file = stat.S_ISREG(os.fstat(file.fileno()).st_mode)
                return os.fsdecode(file.read(_MAX_FILE)).replace("\0", "") if is_file else ""
        except OSError:
            return ""

    def _follow(self, folder: str, name: str) -> str:
        target = self._read(os.path.join(folder, name)).strip()
        return os.path.realpath(os.path.join(folder, target[8:] if target.startswith("gitdir: ") else target))

    def _first_visit(self, path: str) -> bool:
        if path in self._visited or len(self._visited) > 2 * _MAX_REPOSITORIES:
            return False
        self._visited.add(path)
        return True

    def _worktree(self, top: str) -> None:
        dot_git = top + "/.git"
        if not self._first_visit(top) or self.watch.note(dot_git, False) is None:
            return
        if os.path.isdir(dot_git):
            self._repository(os.path.realpath(dot_git), top)
        else:
            self.fixed.append(dot_git)
            self._linked(self._follow(top, ".git"), top)
        for path in _settings(self._read(top + "/.gitmodules"), "path"):
            submodule = os.path.realpath(os.path.join(top, path))
            if is_within(submodule, top):
                self._worktree(submodule)

    def _linked(self, folder: str, top: str) -> None:
        """A command could have written the pointer, so it earns write access only if the other side points back."""
        parent = os.path.dirname(folder)
        if os.path.basename(parent) == "worktrees" and self._follow(folder, "gitdir") == top + "/.git":
            folder, confirmed = os.path.dirname(parent), True
        else:
            worktrees = _settings(self._read(folder + "/config"), "worktree")
            confirmed = any(os.path.realpath(os.path.join(folder, path)) == top for path in worktrees)
        if self._repository(folder, top) and confirmed and top == self._workspace:
            self.outside = folder

    def _repository(self, folder: str, top: str | None) -> bool:
        if not (self.watch.note(folder) and os.path.isdir(folder + "/objects")):
            return False
        if not self._first_visit(folder):
            return True
        config = self._read(folder + "/config")
        self.redirects.append(folder + "/commondir")
        self.fixed += [folder + "/hooks", folder + "/commondir"]
        self.required += [(folder + "/hooks", True), (folder + "/config", False)]
        self.configs.append(folder + "/config")
        self.configs += [os.path.join(folder, os.path.expanduser(path)) for path in _settings(config, "path")]
        for path in _settings(config, "worktree"):
            top = os.path.realpath(os.path.join(folder, path))
            if is_within(top, self._workspace):
                self._worktree(top)
        self.fixed += [os.path.join(top or folder, os.path.expanduser(p)) for p in _settings(config, "hooksPath")]
        linked = [own for own in self._children(folder + "/worktrees") if not self._is_scratch(own)]
        self.fixed += [f"{own}/{name}" for own in linked for name in ("commondir", "gitdir")]
        for own in (folder, *linked):
            self.configs.append(own + "/config.worktree")
            if _settings(config, "worktreeConfig"):
                self.required.append((own + "/config.worktree", False))
            self._modules(own + "/modules", 0)
        return True

    def _is_scratch(self, own: str) -> bool:
        """Whether commands can write this other worktree's `.git`. A guard would then only stop its removal."""
        top = os.path.dirname(self._follow(own, "gitdir"))
        return not is_within(self._workspace, top) and (is_within(top, self._workspace) or is_within(top, "/tmp"))

    def _modules(self, folder: str, depth: int) -> None:
        for child in self._children(folder):
            if not self._repository(child, None) and depth < 16:
                self._modules(child, depth + 1)

    def _children(self, folder: str) -> list[str]:
        try:
            if self.watch.note(folder):
                with os.scandir(folder) as entries:
                    return [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
        except OSError:
            pass
        return []


class Repository:
    """Follows the workspace's repository for the life of the helper, across all policies."""

    def __init__(self, workspace: str) -> None:
        self._workspace = workspace
        self._survey: Survey | None = None
        self._made_inside: int | None = None
        self._redirects: set[str] = set()

    def survey(self) -> Survey:
        survey = self._survey
        if survey is None or not survey.watch.holds():
            if self._identity() != self._made_inside:
                self._made_inside = None
            survey = self._survey = Survey(self._workspace, self._made_inside is not None)
            self._redirects.update(survey.redirects)
        return survey

    def process_ended(self) -> None:
        """Undo a redirection that a confined process planted. A repository that one created stays its to set up."""
        if self._survey is not None and not self._survey.exists:
            self._made_inside = self._identity()
        for path in list(self._redirects):
            try:
                folder = os.path.dirname(path)
                if os.path.lexists(path) and os.path.realpath(folder) == folder:
                    os.unlink(path)
            except OSError:
                continue

    def _identity(self) -> int | None:
        try:
            return os.lstat(self._workspace + "/.git").st_ino
        except OSError:
            return None
