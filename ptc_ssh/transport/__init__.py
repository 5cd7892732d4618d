"""Ways to run a command on a host and carry its standard streams. asyncssh's types stay inside this package."""

from ptc_ssh.config.models import BackendConfig
from ptc_ssh.errors import ConfigError
from ptc_ssh.transport.base import Transport
from ptc_ssh.transport.prompts import Prompt, PromptCallback, no_prompts

__all__ = ["Prompt", "PromptCallback", "Transport", "create_transport", "no_prompts"]

ENTRY_POINT_GROUP = "ptc_ssh.backends"


def create_transport(config: BackendConfig, prompt: PromptCallback | None = None) -> Transport:
    """The transport for `config.kind`. It connects on first use. `prompt` answers login questions."""
    if config.kind in ("ssh", "local") and config.options:
        raise ConfigError(f"A backend of kind {config.kind!r} takes no `options`; they are for added kinds.")
    if config.kind == "local":
        from ptc_ssh.transport.local import LocalTransport

        return LocalTransport()
    if config.kind == "ssh":
        from ptc_ssh.transport.ssh import SshTransport

        return SshTransport(config, prompt)

    from importlib.metadata import entry_points

    from ptc_ssh.config.validate import suggestion

    added = entry_points(group=ENTRY_POINT_GROUP)
    if config.kind not in added.names:
        raise ConfigError(
            f"Unknown backend kind {config.kind!r}.{suggestion(config.kind, ['ssh', 'local', *added.names])} "
            "A kind from another package needs that package installed."
        )
    try:
        factory = added[config.kind].load()
    except (ImportError, AttributeError) as error:
        raise ConfigError(f"The package that adds the backend kind {config.kind!r} did not load: {error}.") from error
    transport: Transport = factory(config, prompt)
    return transport
