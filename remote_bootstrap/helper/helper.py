"""What all operations share, and how a request becomes a call of one."""

from __future__ import annotations

import os
import threading
from functools import partial

from remote_bootstrap import boot, failures, paths
from remote_bootstrap.failures import Failure
from remote_bootstrap.helper.call import Call, encode, encode_value
from remote_bootstrap.helper.connection import Connection
from remote_bootstrap.helper.loop import Loop
from remote_bootstrap.helper.owner import Owner
from remote_bootstrap.helper.state import State
from remote_bootstrap.helper.workers import Workers
from remote_bootstrap.processes.environment import LoginEnvironment
from remote_bootstrap.sandbox.caches import WorkspaceCache
from remote_bootstrap.sandbox.git import Repository
from remote_bootstrap.sandbox.sandbox import Sandbox

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    from remote_bootstrap.programs.delivery import Delivery
    from remote_bootstrap.wire.streams import Stream

DEFAULT_WORKSPACE = "~/ptc-workspace"
_CLOSING_PATIENCE_S = 5


class Helper:
    def __init__(self, marker: bytes, settings: dict[str, Any]) -> None:
        self.settings = settings
        self.home = os.path.realpath(os.path.expanduser("~"))
        self.workspace = self._find_workspace(settings["workspace"])
        extra_roots = [os.path.realpath(self.path(root)) for root in settings["sandbox"]["writable"]]
        self.state = State(self.home, [self.workspace, "/tmp", *extra_roots])
        self.workers = Workers()
        self.connection = Connection(Loop(), marker, self._accept)
        self.login = LoginEnvironment(self)
        self.repository = Repository(self.workspace)
        self._cache: WorkspaceCache | None = None
        self.closing = False
        self.running: set[object] = set()
        """Commands and programs under way, which earn the longer lease."""
        self.busy_at = 0.0
        self.deliveries: dict[int, Delivery] = {}
        self._lock = threading.RLock()
        self._owners: dict[int | None, Owner] = {}
        self._sandboxes: dict[str, Sandbox] = {}
        self._operations: dict[str, Callable[..., Any]] = {}
        try:
            self.default_sandbox = self.sandbox(settings["sandbox"])
        except BaseException:
            self.state.remove()
            raise

    @property
    def grace(self) -> float:
        return float(self.settings["grace_ms"]) / 1000

    def path(self, path: str) -> str:
        return paths.absolute(path, self.workspace, self.home)

    def cache(self) -> WorkspaceCache:
        with self._lock:
            if self._cache is None:
                self._cache = WorkspaceCache(self.home, self.workspace)
            return self._cache

    def sandbox(self, policy: dict[str, Any]) -> Sandbox:
        key = repr(sorted(policy.items()))
        with self._lock:
            if key not in self._sandboxes:
                self._sandboxes[key] = Sandbox(self, policy)
            return self._sandboxes[key]

    def owner(self, key: int | None) -> Owner:
        """The owner that the client calls `key`; `None` is the backend itself."""
        with self._lock:
            if key not in self._owners:
                self._owners[key] = Owner(self.state.spill, self.grace)
            return self._owners[key]

    def close_owner(self, key: int | None) -> None:
        owner = self._owners.get(key)
        if owner is not None:
            owner.close(self.grace + _CLOSING_PATIENCE_S)
            self._owners.pop(key, None)

    def close(self) -> None:
        """End every operation and every process, except those that were detached."""
        self.closing = True
        with self.connection.loop.lock:
            for stream in list(self.connection.endpoint.streams.values()):
                stream.cancelled = True
                stream.notify(None)
        self.login.stop()
        for key in list(self._owners):
            self.close_owner(key)
        for sandbox in list(self._sandboxes.values()):
            sandbox.close()
        if self._cache is not None:
            self._cache.close()
        self.state.remove()

    def _find_workspace(self, given: str | None) -> str:
        path = paths.absolute(given or DEFAULT_WORKSPACE, os.getcwd(), self.home)
        try:
            if given is None:
                os.makedirs(path, exist_ok=True)
            os.stat(path + "/.")
        except OSError as error:
            raise Failure(
                "NO_WORKSPACE",
                f"the workspace {path} cannot be used ({error.strerror}); create it, or name another as HOST:DIR",
            ) from None
        return os.path.realpath(path)

    def _accept(self, stream: Stream) -> None:
        self.workers.queue(partial(self._serve, Call(self, stream)))

    def _serve(self, call: Call) -> None:
        request: dict[str, Any] = {}
        value = error = None
        try:
            request = call.receive()
            value = encode_value(self._run(call, request))
        except BaseException as raised:
            error = failures.to_wire(raised)
        deliver = request.get("deliver")
        delivery = self.deliveries.get(deliver["run"]) if deliver else None
        if value is not None and deliver and not deliver["copy"]:
            if delivery is not None:  # Nobody listens for this result, so the program need not wait for the client.
                delivery.hand_over(request["op"], deliver, value, None)
            call.finish(b'{"value":null}')
        else:
            call.finish(encode({"error": error}) if value is None else b"{" + value)
            if delivery is not None:
                call.wait_until_framed()  # The client's copy must be ahead of whatever the program does next.
                delivery.hand_over(request["op"], request["deliver"], value, error)
        call.flush()
        if call.afterwards is not None:
            try:
                call.afterwards()
            except (OSError, Failure):  # It only prepares for a later operation, which will meet the same fault.
                pass

    def _run(self, call: Call, request: dict[str, Any]) -> Any:
        name = request["op"]
        if name not in self._operations:
            self._operations[name] = boot.resolve(name)
        call.sandbox = self.sandbox(request["policy"]) if "policy" in request else self.default_sandbox
        call.owner = self.owner(request.get("owner"))
        call.owner.admit(call)
        try:
            return self._operations[name](call, **request["params"])
        finally:
            call.owner.release(call)
