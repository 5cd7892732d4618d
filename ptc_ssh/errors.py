"""Every exception that ptc-ssh raises itself. File and spawn failures are builtin `OSError` subclasses instead."""


class PtcError(Exception):
    """The base of this tree. The message names the cause and, where there is one, the remedy."""


class ConfigError(PtcError, ValueError):
    """A target, a config file or an option is wrong."""


class ConnectError(PtcError):
    """The host could not be reached, verified or logged in to, so the operation did not run."""


class UnreachableError(ConnectError):
    """The network or the server did not answer. Trying again may help."""


class HostKeyError(ConnectError):
    """The host's key is not trusted."""


class UnknownHostKeyError(HostKeyError):
    """No key is recorded for the host."""


class ChangedHostKeyError(HostKeyError):
    """The host's key differs from the recorded one, or is revoked."""


class AuthenticationError(ConnectError):
    """The host refused every credential."""


class BootstrapError(ConnectError):
    """The login worked, but the helper did not start."""


class PythonNotFoundError(BootstrapError):
    """The host has no CPython 3.8 or later."""


class LinkLostError(PtcError):
    """The link was lost for good while an operation was under way, so its outcome is unknown."""


class ClosedError(PtcError, RuntimeError):
    """A backend, runtime or session was used after it was closed."""


class OperationError(PtcError):
    """The host refused or failed an operation. `code` is stable; the message is for people and models."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class SandboxUnavailableError(OperationError):
    """The host cannot give the confinement that was asked for, so nothing ran."""
