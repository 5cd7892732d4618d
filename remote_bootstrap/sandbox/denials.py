"""Telling from a failure's text that the sandbox caused it. It is a guess, since programs see only an errno."""

from __future__ import annotations

import os
import re

from remote_bootstrap.sandbox.layout import WRITE, Layout
from remote_bootstrap.sandbox.sockets import is_reachable

_REFUSED = "permission denied"
_MOUNT_SIGNS = ("read-only file system", "device or resource busy")
_GIT_SIGNS = ("could not write config file", "could not lock config file", "unable to write upstream branch")
_LOGIN_SIGNS = ("permission denied (publickey", "host key verification failed")
_NETWORK_SIGNS = (
    "network is unreachable", "could not resolve host", "failure in name resolution", "name or service not known",
    "eai_again", "enetunreach",
)  # fmt: skip
_PATH = r"(?<![\w.~])\.?/[^\s\0'\"`‘’:,()]+"  # noqa: RUF001
_LAST_LINES = 20

GIT_CONFIG = "the sandbox keeps git's config read-only; `sandbox.writable_git_config` allows changes"
_NO_NETWORK = "the sandbox has no network; `sandbox.network` turns it on"
_NO_DEVICE = "the sandbox hides devices; `sandbox.devices` grants one"
_NO_SOCKET = "the sandbox keeps outside sockets out of reach; `sandbox.unhide` reveals one"
_NO_KEYS = "the sandbox hides ~/.ssh and the agent; `sandbox.unhide` reveals a path, and `forward_agent` lends keys"


def may_be_denial(text: str) -> bool:
    """Whether `advice` is worth asking for."""
    return _says(text, (_REFUSED, *_MOUNT_SIGNS, *_GIT_SIGNS, *_LOGIN_SIGNS, *_NETWORK_SIGNS))


def advice(text: str, layout: Layout, workspace: str, network: bool, by_mounts: bool) -> str | None:
    """The rule that the text seems to have run into, with the setting that lifts it.

    A backend that works `by_mounts` refuses a write with other words than a file's own mode does.
    """
    if _says(text, _GIT_SIGNS) and GIT_CONFIG in layout.reasons.values():
        return GIT_CONFIG
    if not network and _says(text, _NETWORK_SIGNS):
        return _NO_NETWORK
    if _says(text, _LOGIN_SIGNS):
        return _NO_KEYS
    refused = _refused_paths(text, workspace)
    denied = bool(refused) or _says(text, _MOUNT_SIGNS)
    absent = _says(text, ("no such file",))  # What is hidden or not granted may look as if it were not there.
    for path in sorted(layout.present if denied else layout.hidden if absent else (), key=len, reverse=True):
        if layout.reasons[path] and (path[len(workspace) + 1 :] if path.startswith(workspace + "/") else path) in text:
            return layout.reasons[path]
    if (denied or absent) and _says(text, ("/dev/nvidia", "/dev/dri", "/dev/kvm", "/dev/kfd")):
        return _NO_DEVICE
    if any(map(is_reachable, refused)):
        return _NO_SOCKET
    if by_mounts:
        return layout.why_not_writable() if _says(text, _MOUNT_SIGNS) else None
    if not network and "" in refused and layout.access(workspace) == WRITE:
        return _NO_NETWORK
    return None if all(_has_own_mode_to_blame(path, layout) for path in refused) else layout.why_not_writable()


def _says(text: str, signs: tuple[str, ...]) -> bool:
    lowered = text.lower()
    return any(sign in lowered for sign in signs)


def _refused_paths(text: str, workspace: str) -> list[str]:
    """For each line that tells of a refusal, the last path in it, or "" if it has none."""
    lines = [line for line in text.splitlines() if _REFUSED in line.lower()][-_LAST_LINES:]
    found = (re.findall(_PATH, line) for line in lines)
    return [os.path.join(workspace, paths[-1]) if paths else "" for paths in found]


def _has_own_mode_to_blame(path: str, layout: Layout) -> bool:
    return os.path.exists(path) and (not os.access(path, os.R_OK) or layout.access(os.path.realpath(path)) == WRITE)
