"""The tools, hooks and mode of an agent. A registry holds no connection, so any number of sessions can share it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Self, get_args, overload

from ptc_ssh.config.validate import suggestion
from ptc_ssh.tools.builtin import builtin_tools
from ptc_ssh.tools.content import Rendering
from ptc_ssh.tools.decisions import Guard, PostExecuteHook, PreExecuteHook
from ptc_ssh.tools.events import LogHook
from ptc_ssh.tools.tool import RUN_CODE, BaseTool
from ptc_ssh.tools.view import Hook, Mode, Stage, View


class Registration:
    """Undoes one change to a registry, by `remove()` or at the end of a `with` block."""

    def __init__(self, undo: Callable[[], None]) -> None:
        self._undo: Callable[[], None] | None = undo

    def remove(self) -> None:
        undo, self._undo = self._undo, None
        if undo:
            undo()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()


@dataclass(frozen=True, eq=False)
class _Restriction:
    allow: frozenset[str] | None
    deny: frozenset[str]

    def admits(self, name: str) -> bool:
        return name not in self.deny and (self.allow is None or name in self.allow)


class ToolRegistry:
    """The built-in tools and your own. Every change takes effect on the next call, also in a running program."""

    def __init__(self, mode: Mode = "both", *, builtins: bool = True, name: str = "main") -> None:
        self.name = name
        self._parent: ToolRegistry | None = None
        self._builtins = builtins
        self._tools: dict[str, BaseTool] = {}
        self._hooks: list[Hook] = []
        self._restrictions: list[_Restriction] = []
        self._view: View | None = None
        self._mode: Mode | None
        self.mode = mode

    def scope(self, name: str, *, mode: Mode | None = None) -> ToolRegistry:
        """A registry for one agent. It inherits this one's tools, restrictions, hooks and mode, and adds its own."""
        child = ToolRegistry(name=name)
        child._parent = self
        child.mode = mode
        return child

    @property
    def mode(self) -> Mode:
        """`native` hides `run_code`, `ptc` shows nothing else, `both` shows all. Set `None` to inherit again."""
        return self._mode or (self._parent.mode if self._parent else "both")

    @mode.setter
    def mode(self, mode: Mode | None) -> None:
        if mode is not None and mode not in get_args(Mode):
            raise ValueError(f"mode must be 'both', 'ptc' or 'native', not {mode!r}")
        self._mode, self._view = mode, None

    @property
    def tools(self) -> Mapping[str, BaseTool]:
        """What this agent's programs can call, by name."""
        return MappingProxyType(self.view().tools)

    @overload
    def tool[Function: Callable[..., Any]](self, function: Function, /) -> Function: ...

    @overload
    def tool[Function: Callable[..., Any]](
        self,
        /,
        *,
        name: str | None = None,
        description: str | None = None,
        parallel: bool | Callable[[dict[str, Any]], bool] = False,
        render: Callable[[dict[str, Any], Any], Rendering] | None = None,
        read_only: bool = False,
        destructive: bool | None = None,
        escalates: bool = False,
        spills: bool = True,
    ) -> Callable[[Function], Function]: ...

    def tool(self, function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
        """Register a function: its annotations give the schemas, and its docstring the description."""
        from ptc_ssh.tools.functions import tool_from_function

        def register(function: Callable[..., Any]) -> Callable[..., Any]:
            self.add(tool_from_function(function, **options))
            return function

        return register if function is None else register(function)

    def add(self, tool: BaseTool) -> Registration:
        """Register a `Tool`. It takes the place of an inherited or built-in one of the same name."""
        if tool.name == RUN_CODE or not tool.name or not tool.name.isprintable():
            raise ValueError(f"a tool cannot be named {tool.name!r}; choose another name")
        if tool.name in self._tools:
            raise ValueError(f"{self.name} already has a tool named {tool.name!r}; remove it or choose another name")
        try:
            if tool.parameters["type"] != "object":
                raise ValueError("arguments must be of type 'object'")
            _ = tool.input_checker, tool.output_checker
        except (TypeError, ValueError) as error:
            raise ValueError(f"a schema of {tool.name} cannot be used: {error}") from None
        self._tools[tool.name], self._view = tool, None
        return Registration(lambda: self.remove(tool.name) if self._tools.get(tool.name) is tool else None)

    def remove(self, name: str) -> None:
        if name not in self._tools:
            raise ValueError(f"{self.name} has no tool of its own named {name!r}; hide others with restrict(deny=...)")
        del self._tools[name]
        self._view = None

    def restrict(self, allow: Iterable[str] | None = None, deny: Iterable[str] | None = None) -> Registration:
        """Hide every tool that is not in `allow` or is in `deny`, here and in the scopes below."""
        if allow is None and deny is None:
            raise ValueError("restrict needs allow, deny or both")
        restriction = _Restriction(self._known(allow), self._known(deny) or frozenset())
        return self._append(self._restrictions, restriction)

    def pre_execute(self, hook: PreExecuteHook, *, tools: Iterable[str] | None = None) -> Registration:
        """`hook(ctx)` answers `None`, `Deny` or `Ask`. The strictest answer of all the hooks wins."""
        return self._hook("pre", hook, tools)

    def guard(self, guard: Guard, *, tools: Iterable[str] | None = None) -> Registration:
        """`guard(ctx)` answers `None` or a reason to deny. It runs after approval, so nobody can overrule it."""
        return self._hook("guard", guard, tools)

    def post_execute(self, hook: PostExecuteHook, *, tools: Iterable[str] | None = None) -> Registration:
        """`hook(ctx, result)` answers `None`, `Replace` or `Deny`. It costs a program's built-in call a round trip."""
        return self._hook("post", hook, tools)

    def reshape_log(self, hook: LogHook, *, tools: Iterable[str] | None = None) -> Registration:
        """`hook(event)` gets a copy, and returns the event to log in its place, or `None` to keep the original."""
        return self._hook("log", hook, tools)

    def view(self) -> View:
        inherited = self._parent.view() if self._parent else None
        view = self._view
        if view is None or view.parent is not inherited:
            tools = inherited.tools if inherited else builtin_tools() if self._builtins else {}
            if self._tools:
                tools = {**tools, **self._tools}
            for restriction in self._restrictions:
                tools = {name: tool for name, tool in tools.items() if restriction.admits(name)}
            hooks = (*(inherited.all_hooks if inherited else ()), *self._hooks)
            view = self._view = View(inherited, tools, self.mode, hooks)
        return view

    def _hook(self, stage: Stage, function: Callable[..., Any], tools: Iterable[str] | None) -> Registration:
        return self._append(self._hooks, Hook(stage, function, self._known(tools, RUN_CODE)))

    def _append(self, entries: list[Any], entry: object) -> Registration:
        def undo() -> None:
            entries.remove(entry)
            self._view = None

        entries.append(entry)
        self._view = None
        return Registration(undo)

    def _known(self, names: Iterable[str] | None, *also: str) -> frozenset[str] | None:
        """A misspelt name would leave a tool unguarded, so it is an error."""
        if names is None:
            return None
        wanted, known = frozenset([names] if isinstance(names, str) else names), self._all_names().union(also)
        for name in sorted(wanted - known):
            if name == RUN_CODE:
                raise ValueError("run_code cannot be restricted; set the mode to 'native' to hide it")
            raise ValueError(f"There is no tool named {name!r}.{suggestion(name, sorted(known))}")
        return wanted

    def _all_names(self) -> set[str]:
        inherited = self._parent._all_names() if self._parent else builtin_tools() if self._builtins else ()
        return {*inherited, *self._tools}
