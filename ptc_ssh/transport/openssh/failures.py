"""From what `ssh` said to one of our errors."""

import re

from ptc_ssh.errors import (
    AuthenticationError,
    ChangedHostKeyError,
    ConnectError,
    UnknownHostKeyError,
    UnreachableError,
)
from ptc_ssh.transport.programs import printable

_CAUSES: list[tuple[str, type[ConnectError], str]] = [
    (
        r"IDENTIFICATION HAS CHANGED|REVOKED HOST KEY|revoked by file",
        ChangedHostKeyError,
        "The host key of {host} has changed or is revoked. Run `ssh {host}` for the details, and ask the host's "
        "administrator.",
    ),
    (
        r"Host key verification failed",
        UnknownHostKeyError,
        "The host key of {host} is not known. Run `ssh {host}` to see its fingerprint and trust it.",
    ),
    (
        r"Permission denied \(|Too many authentication failures",
        AuthenticationError,
        "{host} refused the login. `ssh -v {host}` shows what was tried. A locked key needs ssh-add, and an agent "
        "needs SSH_AUTH_SOCK in this process or IdentityAgent in ssh_config.",
    ),
    (
        r"Unable to negotiate|Bad configuration|administratively prohibited|request failed",
        ConnectError,
        "Cannot run a command on {host}.",
    ),
    (r"", UnreachableError, "Cannot reach {host}. Check the address, the network, and that its SSH server is running."),
]


def explain(host: str, stderr: bytes) -> ConnectError:
    text = stderr.decode(errors="replace")
    kind, message = next((kind, message) for pattern, kind, message in _CAUSES if re.search(pattern, text))
    said = printable(" ".join(text.strip().splitlines()[-3:]))
    return kind(message.format(host=host) + (f" ssh said: {said}" if said else ""))
