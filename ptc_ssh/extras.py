"""The optional parts of the product, and what to say when one is not installed."""

from collections.abc import Iterator
from contextlib import contextmanager

from ptc_ssh.errors import ConfigError


class MissingExtraError(ConfigError, ImportError):
    """A part was used whose extra is not installed. The message gives the install command."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Put the imports of an extra's packages in this block."""
    try:
        yield
    except MissingExtraError:
        raise
    except ImportError as error:  # Also what a release that is too old gives.
        remedy = f'In a clone of ptc-ssh, run: pip install ".[{extra}]"'
        raise MissingExtraError(f"This needs the {extra} extra ({error}). {remedy}") from error
