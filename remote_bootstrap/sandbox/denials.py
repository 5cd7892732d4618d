"""Telling from a failure's text that the sandbox caused it. It is a guess, since programs see only an errno."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from remote_bootstrap.sandbox.layout import Layout

_FILE_SIGNS = ("read-only file system", "permission denied", "device or resource busy")
_GIT_SIGNS = ("could not write config file", "could not lock config file", "unable to write upstream branch")
_NETWORK_SIGNS = (
    "network is unreachable", "could not resolve host", "failure in name resolution", "name or service not known",
    "eai_again", "enetunreach",
)  # fmt: skip
_TAIL = 64 * 1024

GIT_CONFIG = "the sandbox keeps git's config read-only; `sandbox.writable_git_config` allows changes"
_NO_NETWORK = "the sandbox has no network; `sandbox.network` turns it on"
_NO_DEVICE = "the sandbox hides devices; `sandbox.devices` grants one"


def looks_denied(text: str) -> bool:
    lowered = text[-_TAIL:].lower()
    return any(sign in lowered for sign in _FILE_SIGNS)


def advice(text: str, layout: Layout, workspace: str, network: bool, failed: bool) -> str | None:
    """The rule that the text seems to have run into, with the setting that lifts it."""
    text = text[-_TAIL:]
    lowered = text.lower()
    if any(sign in lowered for sign in _GIT_SIGNS) and GIT_CONFIG in layout.reasons.values():
        return GIT_CONFIG
    if not failed:  # Only git says that it could not write, and then succeeds.
        return None
    if not network and any(sign in lowered for sign in _NETWORK_SIGNS):
        return _NO_NETWORK
    denied = looks_denied(text)
    absent = "no such file" in lowered  # What is hidden or not granted may look as if it were not there.
    for path in sorted(layout.present if denied else layout.hidden if absent else (), key=len, reverse=True):
        if layout.reasons[path] and (path[len(workspace) + 1 :] if path.startswith(workspace + "/") else path) in text:
            return layout.reasons[path]
    if (denied or absent) and any(device in text for device in ("/dev/nvidia", "/dev/dri", "/dev/kvm", "/dev/kfd")):
        return _NO_DEVICE
    return layout.why_not_writable() if denied else None
