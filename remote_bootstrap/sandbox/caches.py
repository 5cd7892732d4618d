"""A writable cache for each workspace, so that builds work without writing to the user's own."""

from __future__ import annotations

import fcntl
import os
import zlib

from remote_bootstrap.helper import state

USER_CACHES = (".cache", ".npm", ".cargo", "go/pkg", ".ccache", ".gradle", ".m2/repository")

_VARIABLES = {
    "UV_CACHE_DIR": "uv",
    "PIP_CACHE_DIR": "pip",
    "npm_config_cache": "npm",
    "CARGO_HOME": "cargo",
    "GOPATH": "go",
    "GOCACHE": "go-build",
    "GOMODCACHE": "go/pkg/mod",
    "CCACHE_DIR": "ccache",
    "GRADLE_USER_HOME": "gradle",
}
# Moving these homes would lose the user's mirrors and proxies, so their settings are linked in.
_SETTINGS = (("cargo", ".cargo", "config.toml"), ("gradle", ".gradle", "gradle.properties"))


class WorkspaceCache:
    """`path` is `None` on a host with nowhere to keep it."""

    def __init__(self, home: str, workspace: str) -> None:
        self.path: str | None = None
        raw = os.fsencode(workspace)
        name = f"{zlib.crc32(raw):08x}{zlib.adler32(raw):08x}"
        self._made_parent = not os.path.lexists(home + "/.cache")
        for base in (home + "/.cache/ptc-ssh", f"/var/tmp/ptc-ssh-cache-{os.geteuid()}"):
            try:
                state.make_private(base)
                path = os.path.join(os.path.realpath(base), name)
                state.make_private(path)
                self._lock = state.lock_folder(path, fcntl.LOCK_SH)
            except OSError:
                self._made_parent = False  # /var/tmp is not ours to remove.
                continue
            self.path = path
            self._link_settings(home)
            return

    def variables(self, inherited: dict[str, str]) -> dict[str, str]:
        if self.path is None:
            return {}
        variables = {name: f"{self.path}/{folder}" for name, folder in _VARIABLES.items()}
        maven = f"{inherited.get('MAVEN_OPTS', '')} -Dmaven.repo.local={self.path}/maven".lstrip()
        return {**variables, "XDG_CACHE_HOME": self.path, "MAVEN_OPTS": maven}

    def close(self) -> None:
        """Leave nothing behind if nothing was cached and no other helper has it."""
        if self.path is not None:
            os.close(self._lock)
            try:
                os.close(state.lock_folder(self.path, fcntl.LOCK_EX))
            except OSError:
                return
            base = os.path.dirname(self.path)
            state.remove_if_empty(self.path, base, *[os.path.dirname(base)] * self._made_parent)

    def _link_settings(self, home: str) -> None:
        for ours, theirs, name in _SETTINGS:
            source = os.path.join(home, theirs, name)
            if not os.path.exists(source):
                continue
            try:
                os.mkdir(ours, dir_fd=self._lock)
                folder = os.open(ours, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=self._lock)
            except OSError:
                continue
            try:
                os.symlink(source, name, dir_fd=folder)
            finally:
                os.close(folder)
