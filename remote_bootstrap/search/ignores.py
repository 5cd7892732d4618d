"""The ignore files that ripgrep obeys, for the search that runs without it."""

from __future__ import annotations

import os

from remote_bootstrap.failures import Failure
from remote_bootstrap.paths import ancestors
from remote_bootstrap.search.globs import matcher

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable, Container, List, Tuple

    Rule = Tuple[Callable[[str], object], bool, bool]  # its test, whether it ignores, whether it is for folders only
    RuleFile = Tuple[int, int, List[Rule]]  # its rank, the length of its folder's path, its rules from last to first

# From the strongest to the weakest. Those of git count only inside a repository, and stop at its top.
_FILES = (".rgignore", ".ignore", ".gitignore", ".git/info/exclude")
_FIRST_OF_GIT = 2


class Ignores:
    """The rules in force in one folder."""

    def __init__(self, files: list[RuleFile], in_repository: bool) -> None:
        self._files = files
        self._in_repository = in_repository

    @classmethod
    def above(cls, folder: str) -> Ignores:
        ignores = cls([], False)
        for parent in reversed(list(ancestors(folder))):
            parent = parent.rstrip("/")
            names = [name for name in (*_FILES, ".git") if os.path.exists(f"{parent}/{name}")]
            ignores = ignores.entering(parent, names)
        return ignores

    def entering(self, folder: str, names: Container[str]) -> Ignores:
        """The rules in `folder`, which holds `names`."""
        is_top = ".git" in names
        in_repository = self._in_repository or is_top
        own = [
            (rank, len(folder), _rules(f"{folder}/{name}"))
            for rank, name in enumerate(_FILES)
            if name.partition("/")[0] in names and (in_repository or rank < _FIRST_OF_GIT)
        ]
        if not own:
            return self
        inherited = [file for file in self._files if not is_top or file[0] < _FIRST_OF_GIT]
        return Ignores(sorted(own + inherited, key=lambda file: file[0]), in_repository)

    def ignored(self, path: str, is_folder: bool) -> bool | None:
        """`None` if no rule speaks of `path`."""
        for _, length, rules in self._files:
            relative = path[length:]
            for matches, ignores, folders_only in rules:
                if matches(relative) and (is_folder or not folders_only):
                    return ignores
        return None


def _rules(path: str) -> list[Rule]:
    try:
        if not os.path.isfile(path):
            return []
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
            lines = file.read().split("\n")
    except OSError:
        return []
    rules = []
    for line in reversed(lines):
        line = line if line.endswith("\\ ") else line.rstrip()
        if line and line[0] != "#":
            negated = line[0] == "!"
            try:
                rules.append((matcher(line[negated:].rstrip("/")), not negated, line.endswith("/")))
            except Failure:
                continue
    return rules
