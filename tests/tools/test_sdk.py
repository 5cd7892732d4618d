"""The SDK text is real source, which the languages' own checkers accept."""

import ast
import re
import subprocess
import sys

import pytest

from ptc_ssh import ToolRegistry
from ptc_ssh.tools.sdk import sdk_text
from tests.support.awkward_schemas import awkward_registry, obj
from tests.support.fake_program import add_tool, offline_session
from tests.support.tools import tool_path

# Each wrong use must be reported, or the mark on its line is an error itself: so the types are not just `Any`.
PYTHON_USE = """
async def use() -> None:
    done = await tools.bash(command="make", timeoutMs=5)
    if done["kind"] == "foreground":
        text: str = done["stdout"]["text"]
    number: int = (await tools.read(file_path="a"))["lines"][0]["number"]
    await tools.read(path="a")  # type: ignore[call-arg]
    (await tools.read(file_path="a"))["line"]  # type: ignore[typeddict-item]
"""
PYTHON_AWKWARD_USE = """
    key: str = (await tools["my-tool"]({"my-key": "a"}))["my-key"]
    await tools["my-tool"]({"my-key": 1})  # type: ignore[typeddict-item]
    await tools.walk(node={"kind": "node", "children": [{"kind": "leaf", "colour": "red"}]})
    await tools.walk(node={"kind": "node", "children": []}, colour="blue")  # type: ignore[arg-type]
"""
TYPESCRIPT_USE = """
const done = await tools.bash({ command: "make", timeoutMs: 5 });
if (done.kind === "foreground") done.stdout.text.trim();
(await tools.read({ file_path: "a" })).lines[0].number.toFixed();
await tools.job_list().catch((error) => error instanceof ToolCallError && error.toolName);
// @ts-expect-error
await tools.read({ path: "a" });
"""
TYPESCRIPT_AWKWARD_USE = """
(await tools["my-tool"]({ "my-key": "a" }))["my-key"].trim();
await tools.new();
await tools.walk({ node: { kind: "node", children: [{ kind: "leaf", colour: "red" }] } });
// @ts-expect-error
await tools.walk({ node: { kind: "node", children: [] }, colour: "blue" });
"""


def write_sdks(folder, language, suffix, use, awkward_use):
    cases = {
        "builtin": (ToolRegistry(), use),
        "awkward": (awkward_registry(), use + awkward_use),
        "empty": (ToolRegistry(builtins=False), ""),
    }
    for name, (registry, tail) in cases.items():
        (folder / f"{name}{suffix}").write_text(sdk_text(registry.view(), language) + tail)
    return [f"{name}{suffix}" for name in cases]


def test_the_python_sdk_passes_mypy(tmp_path):
    files = write_sdks(tmp_path, "python", ".py", PYTHON_USE, PYTHON_AWKWARD_USE)
    command = [sys.executable, "-m", "mypy", "--strict", "--no-site-packages", "--cache-dir=/dev/null", *files]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_typescript_sdk_passes_tsc(tmp_path):
    files = write_sdks(tmp_path, "typescript", ".mts", TYPESCRIPT_USE, TYPESCRIPT_AWKWARD_USE)
    tsc = [tool_path("node/bin/node"), tool_path("typescript/node_modules/.bin/tsc")]
    options = ["--strict", "--noEmit", "--skipLibCheck", "--target", "es2022", "--module", "nodenext"]
    done = subprocess.run([*tsc, *options, *files], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_no_description_becomes_python_code():
    text = sdk_text(awkward_registry().view(), "python")
    assert "BREAK_OUT" in text
    assert "BREAK_OUT" not in {node.id for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Name)}
    exec(text, {"__name__": __name__})


@pytest.mark.parametrize(("language", "name"), [("python", "Python"), ("typescript", "TypeScript")])
def test_the_prompt_is_byte_stable_and_in_the_language_of_run_code(language, name):
    first, second = (offline_session(awkward_registry(reverse), language=language) for reverse in (False, True))
    assert first.system_prompt() == second.system_prompt() == first.system_prompt()
    assert first.tool_definitions() == second.tool_definitions()
    assert re.findall("^```.*", "\n".join(first.system_prompt().splitlines()), re.MULTILINE) == [
        f"```{language}",
        "```",
    ]
    (run_code,) = (tool for tool in first.tool_definitions() if tool["name"] == "run_code")
    assert f"a {name} program" in run_code["description"]


def test_the_sdk_follows_the_agents_tools_and_declares_shared_types_once():
    registry = ToolRegistry()
    text = sdk_text(registry.view(), "python")
    assert text.count("class Sandbox") == 1
    assert "run_code(" not in text
    registry.restrict(allow=["read"])
    assert re.findall(r"async def (\w+)", sdk_text(registry.view(), "python")) == ["read"]


@pytest.mark.parametrize("language", ["python", "typescript"])
def test_references_are_not_multiplied_out(language):
    definitions = {"T0": {"type": "string"}}
    for level in range(1, 13):
        below = {"$ref": f"#/$defs/T{level - 1}"}
        branches = [{"type": "array", "items": below}, {"type": "object", "additionalProperties": below}]
        definitions[f"T{level}"] = {"anyOf": branches} if level % 2 else obj(dict.fromkeys("abcdefgh", below))
    registry = ToolRegistry(builtins=False)
    add_tool(registry, "wide", print, output_schema={"$ref": "#/$defs/T12", "$defs": definitions})
    assert len(sdk_text(registry.view(), language)) < 3000
