"""The checks. Each tries the real thing, under the backend's own policy."""

import functools
import statistics
import time
from collections.abc import Awaitable, Callable

from pydantic import BaseModel, TypeAdapter, ValidationError

from ptc_ssh.backend import Backend
from ptc_ssh.doctor.report import Check, Report
from ptc_ssh.errors import ConnectError, LinkLostError, OperationError
from ptc_ssh.runtime.types import RunRequest

_PINGS = 5
_PROGRAM = "import sys\nreturn [sys.version.split()[0], sys.executable]"
_WITHOUT = {
    "bash": ("the bash tool and terminals cannot run", "Install bash there, or put it on the PATH with `setup`."),
    "node": ("TypeScript programs cannot run", "Run `ptc-ssh provision node`, or set `node`."),
    "ripgrep": ("grep and glob are slower", "Run `ptc-ssh provision ripgrep`."),
}


class _Environment(BaseModel):
    variables: dict[str, str]
    warning: str | None


class _Found(BaseModel):
    path: str
    version: str
    too_old: bool


async def examine(backend: Backend) -> Report:
    """Connects, and leaves closing to the caller."""
    try:
        await backend.link.start()
    except ConnectError as error:
        return Report(backend.name, False, [Check("connection", "failed", str(error))])
    checks = [_connection(backend)]

    async def add(name: str, check: Callable[[Backend], Awaitable[Check]]) -> None:
        try:
            checks.append(await check(backend))
        except (OperationError, OSError, ConnectError, LinkLostError, ValidationError) as error:
            checks.append(Check(name, "failed", str(error)))

    for name, check in ("round trip", _round_trip), ("sandbox", _sandbox), ("environment", _environment):
        await add(name, check)
    if all(check.status != "failed" for check in checks):  # or the rest would only repeat the failure
        await add("python", _python)
        for name in _WITHOUT:
            await add(name, functools.partial(_program, name))
        await add("logout", _logout)
    return Report(backend.name, True, checks)


def _connection(backend: Backend) -> Check:
    host = backend.link.host
    facts = host.model_dump(include={"hostname", "platform", "machine", "workspace", "python", "python_version"})
    detail = (
        f"{backend.name} is {host.hostname} ({host.platform}, {host.machine})\n"
        f"workspace {host.workspace}\nhelper on Python {host.python_version} at {host.python}"
    )
    return Check("connection", "ok", detail, facts=facts)


async def _round_trip(backend: Backend) -> Check:
    times = []
    for _ in range(_PINGS):
        started = time.perf_counter()
        await backend.link.call("helper.host.ping", {})
        times.append(time.perf_counter() - started)
    median = round(statistics.median(times) * 1000, 1)
    return Check("round trip", "ok", f"{median:g} ms", facts={"ms": median})


async def _sandbox(backend: Backend) -> Check:
    sandbox = backend.sandbox
    facts = {"mode": sandbox.mode, "backend": sandbox.backend, "enforcement": sandbox.enforcement, "gaps": sandbox.gaps}
    if sandbox.backend is None:
        remedy = "Choose the mode workspace-write, unless the account itself is disposable."
        return Check("sandbox", "warning", f"{sandbox.mode}: work has all of the account's rights", remedy, facts)
    detail = "\n".join([f"{sandbox.mode} on {sandbox.backend}, {sandbox.enforcement} enforcement", *sandbox.gaps])
    if not sandbox.gaps:
        return Check("sandbox", "ok", detail, facts=facts)
    if sandbox.backend == "bubblewrap":
        remedy = "A workspace below the home folder, on Linux 6.12 or later, has the fewest gaps."
    elif backend.config.sandbox.backend == "landlock":
        remedy = 'Set `sandbox.backend` to "auto", which prefers bubblewrap.'
    elif await backend.link.call("inventory.has_bubblewrap", {}):
        remedy = "bubblewrap is there but did not start. Allow this account to make user namespaces."
    else:
        remedy = "Run `ptc-ssh provision bubblewrap`."
    return Check("sandbox", "warning", detail, remedy, facts)


async def _environment(backend: Backend) -> Check:
    found = _Environment.model_validate(await backend.link.call("helper.host.environment", {}))
    path = found.variables.get("PATH", "")
    if found.warning is None:
        return Check("environment", "ok", f"PATH={path}", facts={"path": path})
    remedy = "Make the start-up files skip what waits or replaces the shell unless the shell is interactive."
    return Check("environment", "warning", f"{found.warning}\nPATH={path}", remedy, {"path": path})


async def _python(backend: Backend) -> Check:
    runtime = backend.runtime("python")
    result = await runtime.run(runtime.resolve(RunRequest(program=_PROGRAM, bindings=[])))
    if result.error:
        return Check("python", "failed", result.error.message)
    version, path = TypeAdapter(tuple[str, str]).validate_python(result.value)
    return Check("python", "ok", f"{version} at {path}", facts={"version": version, "path": path})


async def _program(name: str, backend: Backend) -> Check:
    answer = await backend.link.call("inventory.find", {"name": name})
    loss, remedy = _WITHOUT[name]
    if answer is None:
        return Check(name, "warning", f"not found, so {loss}", remedy)
    found = _Found.model_validate(answer)
    detail, facts = f"{found.version} at {found.path}", {"version": found.version, "path": found.path}
    if found.too_old:
        return Check(name, "warning", f"{detail} runs only plain JavaScript; types need 22.13", remedy, facts)
    return Check(name, "ok", detail, facts=facts)


async def _logout(backend: Backend) -> Check:
    warning = await backend.link.call("jobs.ops.survival_warning", {})
    if warning is None:
        return Check("logout", "ok", "nothing was found that ends detached jobs with the login")
    return Check("logout", "warning", str(warning))
