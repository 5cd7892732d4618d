"""From a policy and the host as it is now to a `Layout`."""

from __future__ import annotations

import os
import sys

from remote_bootstrap.helper import state
from remote_bootstrap.paths import is_within
from remote_bootstrap.sandbox import defaults
from remote_bootstrap.sandbox.caches import USER_CACHES
from remote_bootstrap.sandbox.denials import GIT_CONFIG
from remote_bootstrap.sandbox.layout import HIDDEN, READ, WRITE, Layout
from remote_bootstrap.sandbox.watch import Watch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from remote_bootstrap.helper.helper import Helper
    from remote_bootstrap.sandbox.git import Survey

_SECRET = "the sandbox hides credentials and control sockets; `sandbox.unhide` reveals a path"
_HIDDEN_BY_USER = "the sandbox hides this path, because `sandbox.hide` lists it"
_START_UP = "the sandbox keeps start-up files read-only; `sandbox.writable` can list one"
_OURS = "the sandbox keeps ptc-ssh's own files out of reach"
_GIT_HOOKS = "the sandbox keeps git's hooks and pointers read-only; `sandbox.writable` can list one"


class Planner:
    """Scans again only what has changed: the host's paths seldom do, the repository at every git command."""

    def __init__(self, helper: Helper, policy: dict[str, Any]) -> None:
        self._helper = helper
        self._policy = policy
        self._writes = policy["mode"] == "workspace-write"
        # Resolved once, so that a link planted later cannot lead a grant somewhere else.
        self._granted = [os.path.realpath(helper.path(path)) for path in policy["writable"]] if self._writes else []
        self.revealed = [os.path.realpath(helper.path(path)) for path in policy["unhide"]]
        if helper.settings["forward_agent"] and "SSH_AUTH_SOCK" in os.environ:
            self.revealed.append(os.path.realpath(os.environ["SSH_AUTH_SOCK"]))
        self._roots = self._find_roots() if self._writes else []
        self._watch = Watch()
        self._sight = Watch()  # the part of it that decides what is hidden
        self._survey: Survey | None = None
        self._base: Layout | None = None
        self._layout = Layout(policy["mode"])

    def current(self, only_reads: bool) -> Layout:
        """The same object for as long as nothing that matters has changed."""
        if only_reads and self._base is not None and self._sight.holds():
            return self._layout
        survey = self._helper.repository.survey() if self._writes else None
        if self._base is None or not self._watch.holds():
            self._base = self._layout = self._scan_host()
            self._survey = None
        if survey is not None and survey is not self._survey:
            self._survey, self._layout = survey, self._with_repository(self._base.copy(), survey)
        return self._layout

    def hidden_by_user(self, layout: Layout, path: str) -> bool:
        return layout.reasons[path] is _HIDDEN_BY_USER

    def _find_roots(self) -> list[str]:
        helper = self._helper
        if self._policy["user_caches"]:
            caches = [os.path.join(helper.home, name) for name in USER_CACHES]
        else:
            caches = list(filter(None, [helper.cache().path]))
        return [helper.workspace, *map(os.path.realpath, ("/tmp", "/dev/shm", *caches)), *self._granted]

    def _read_only(self) -> dict[str, str]:
        """The paths to keep from being written, each with its reason."""
        helper = self._helper
        names = dict.fromkeys(defaults.START_UP_FILES, _START_UP)
        names.update(dict.fromkeys((defaults.PROVISIONED, *helper.settings["own_files"]), _OURS))
        if not is_within(helper.workspace, os.path.realpath(sys.base_prefix)):
            names[sys.base_prefix] = _OURS
        return {os.path.join(helper.home, name): reason for name, reason in names.items()}

    def _scan_host(self) -> Layout:
        helper, layout = self._helper, Layout(self._policy["mode"])
        sight, watch = Watch(), Watch()
        layout.add(helper.workspace, WRITE if self._writes else READ, sight.note(helper.workspace, False))
        for root in self._roots:
            layout.add(root, WRITE, watch.note(root, False))
        # The deepest rule wins, so hiding comes first: a link into a hidden folder must not give it a read-only part.
        self._hide(layout, sight)
        watch.include(sight)
        for base in state.bases(helper.home):
            layout.restrict(base, HIDDEN, watch.note(base, False), _OURS)
        for path, reason in self._read_only().items() if self._writes else ():
            self._protect(layout, watch, path, reason)
        layout.add(helper.state.spill, READ, True, _OURS)
        layout.add(helper.state.empty_file, READ, False, _OURS)
        self._sight, self._watch = sight, watch
        return layout

    def _hide(self, layout: Layout, watch: Watch) -> None:
        helper = self._helper
        secrets = [name.format(uid=os.geteuid()) for name in (*defaults.CREDENTIALS, *defaults.CONTROL_SOCKETS)]
        paths = dict.fromkeys((os.path.join(helper.home, name) for name in secrets), _SECRET)
        paths.update(dict.fromkeys(map(helper.path, self._policy["hide"]), _HIDDEN_BY_USER))
        for path, reason in paths.items():
            real, is_folder = watch.resolve(path)
            if reason is _SECRET and any(is_within(real, revealed) for revealed in self.revealed):
                continue
            if is_folder is not None and real != os.path.normpath(path) and layout.access(path) == WRITE:
                layout.exposed.append(path)
            layout.restrict(real, HIDDEN, is_folder, reason)
        for path in self.revealed:
            if layout.access(path) == HIDDEN and path not in layout.rules:
                layout.add(path, READ, watch.note(path, False))

    def _with_repository(self, layout: Layout, survey: Survey) -> Layout:
        if survey.outside is not None and layout.access(survey.outside) == READ:
            layout.add(survey.outside, WRITE, True)
        for path, is_folder in survey.required:
            if not os.path.lexists(path) and layout.access(path) == WRITE:
                _create(path, is_folder)
        exposed = len(layout.exposed)
        for path in survey.fixed:
            self._protect(layout, survey.watch, path, _GIT_HOOKS)
        for path in () if self._policy["writable_git_config"] else survey.configs:
            self._protect(layout, survey.watch, path, GIT_CONFIG)
        # Git ignores the first kind unless its config, which is guarded, says otherwise; the second is removed.
        harmless = ("/config.worktree", "/commondir")
        layout.exposed[exposed:] = [path for path in layout.exposed[exposed:] if not path.endswith(harmless)]
        return layout

    def _protect(self, layout: Layout, watch: Watch, path: str, reason: str) -> None:
        real, is_folder = watch.resolve(path)
        if real in self._roots:
            return
        if (is_folder is None or os.path.islink(path)) and layout.access(path) == WRITE:
            layout.exposed.append(path)
        layout.restrict(real, READ, is_folder, reason)


def _create(path: str, is_folder: bool) -> None:
    try:
        if is_folder:
            os.mkdir(path)
        else:
            os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o666))
    except OSError:  # What we cannot create, a command cannot either.
        pass
