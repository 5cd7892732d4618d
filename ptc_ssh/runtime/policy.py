"""How `program_sandbox` combines with the policy of everything else."""

from typing import get_args

from ptc_ssh.config.models import SandboxMode, SandboxPolicy


def narrowed(policy: SandboxPolicy, other: SandboxPolicy | None) -> SandboxPolicy:
    """What `other` leaves unsaid stays as it is, and it cannot lift a restriction."""
    if other is None:
        return policy
    changes = {name: getattr(other, name) for name in other.model_fields_set}
    changes["mode"] = min(changes.get("mode", policy.mode), policy.mode, key=get_args(SandboxMode).index)
    changes["network"] = other.network and policy.network
    changes["hide"] = tuple(dict.fromkeys((*policy.hide, *other.hide)))
    return policy.model_copy(update=changes)
