"""Scopes, modes and restrictions."""

import pytest

from ptc_ssh import Tool, ToolRegistry
from tests.support.fake_program import add_tool, offline_session


def shown(session, agent=None):
    return [tool["name"] for tool in session.tool_definitions(agent=agent)]


def registry_with(*names, mode="both"):
    registry = ToolRegistry(mode, builtins=False)
    for name in names:
        add_tool(registry, name, lambda args, ctx: f"{ctx.name} for {ctx.agent.name}")
    return registry


@pytest.mark.parametrize(
    ("mode", "names", "has_sdk", "has_rule"),
    [("native", ["a"], False, False), ("ptc", ["run_code"], True, True), ("both", ["a", "run_code"], True, False)],
)
async def test_each_mode_shows_what_can_be_called(mode, names, has_sdk, has_rule):
    session = offline_session(registry_with("a", mode=mode))
    assert shown(session) == names
    assert ("class Tools" in session.system_prompt()) is has_sdk
    assert ("only tool that you can call directly" in session.system_prompt()) is has_rule
    for name in ("a", "run_code"):
        result = await session.call(name)
        assert (result.is_error and result.error.code == "UNKNOWN_TOOL") is (name not in names)


async def test_a_direct_call_under_ptc_names_the_route_and_reaches_no_hook_or_body():
    registry, reached = ToolRegistry("ptc", builtins=False), []
    add_tool(registry, "a", lambda args, ctx: reached.append("body"))
    registry.pre_execute(reached.append)
    registry.post_execute(lambda ctx, result: reached.append("post"))
    result = await offline_session(registry).call("a")
    assert result.error.code == "UNKNOWN_TOOL"
    assert "Call run_code" in result.text
    assert not reached


async def test_an_unknown_name_gets_the_nearest_one_that_the_agent_can_use():
    registry = ToolRegistry()
    session = offline_session(registry)
    assert "Did you mean 'grep'?" in (await session.call("grepp")).text
    registry.restrict(deny=["grep"])
    assert "'grep'" not in (await session.call("grepp")).text


def test_run_code_is_reserved_in_every_scope_and_mode():
    registry = ToolRegistry("native")
    for scope in (registry, registry.scope("child")):
        with pytest.raises(ValueError, match="cannot be named 'run_code'"):
            add_tool(scope, "run_code", print)
        for lists in ({"allow": ["run_code"]}, {"deny": ["run_code"]}):
            with pytest.raises(ValueError, match="cannot be restricted"):
                scope.restrict(**lists)


async def test_siblings_have_their_own_modes_and_children_inherit():
    root = registry_with("a", mode="native")
    coder, sibling = root.scope("coder", mode="ptc"), root.scope("sibling")
    child, session = coder.scope("child"), offline_session(root)
    assert [shown(session, each) for each in (coder, child, sibling)] == [["run_code"], ["run_code"], ["a"]]
    assert (await session.call("a", agent=sibling)).value == "a for sibling"
    coder.mode = None
    assert shown(session, child) == ["a"]
    with pytest.raises(ValueError, match="mode must be"):
        coder.mode = "code"


async def test_the_nearest_definition_wins_until_it_is_removed():
    root = registry_with("a")
    scope, session = root.scope("agent"), offline_session(root)
    with add_tool(scope, "a", lambda args, ctx: "own") as registration:
        assert (await session.call("a", agent=scope)).value == "own"
        assert (await session.call("a")).value == "a for main"
        with pytest.raises(ValueError, match="already has"):
            add_tool(scope, "a", print)
    assert (await session.call("a", agent=scope)).value == "a for agent"
    add_tool(scope, "a", lambda args, ctx: "second")
    registration.remove()
    assert (await session.call("a", agent=scope)).value == "second"
    with pytest.raises(ValueError, match="restrict"):
        root.scope("other").remove("a")


def test_restrictions_intersect_down_the_chain_and_can_be_lifted():
    root = registry_with("a", "b", "c")
    parent = root.scope("parent")
    child = parent.scope("child")
    outer = parent.restrict(allow=["a", "b"])
    child.restrict(deny="b")
    add_tool(child, "own", print)
    add_tool(root, "later", print)
    assert [sorted(each.tools) for each in (parent, child)] == [["a", "b"], ["a", "own"]]
    outer.remove()
    assert sorted(child.tools) == ["a", "c", "later", "own"]


def test_a_misspelt_name_cannot_leave_a_tool_unguarded():
    registry = ToolRegistry()
    with pytest.raises(ValueError, match="Did you mean 'bash'"):
        registry.restrict(deny=["bahs"])
    with pytest.raises(ValueError, match="Did you mean 'write'"):
        registry.guard(print, tools=["writ"])
    with pytest.raises(ValueError, match="allow, deny or both"):
        registry.restrict()


@pytest.mark.parametrize(
    "schemas",
    [
        {"input_schema": {"type": "string"}},
        {"input_schema": {"properties": {"a": {"type": "text"}}}},
        {"input_schema": {"properties": None}},
        {"input_schema": {"properties": {"a": {"$ref": "#/$defs/missing"}}}},
        {"output_schema": {"$ref": "other.json"}},
        {"output_schema": {"default": {1, 2}}},
    ],
)
def test_a_bad_schema_is_refused_at_registration(schemas):
    registry = ToolRegistry(builtins=False)
    with pytest.raises(ValueError, match="schema of bad"):
        registry.add(Tool(name="bad", body=print, **schemas))
    assert not registry.tools


def test_a_schema_never_loads_what_it_refers_to(tmp_path):
    (tmp_path / "schema.json").write_text('{"type": "string"}')
    with pytest.raises(ValueError, match="cannot be used"):
        add_tool(ToolRegistry(), "bad", print, output_schema={"$ref": (tmp_path / "schema.json").as_uri()})
