"""The examples, run as a user would run them, on the real SDKs."""

import getpass
import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.scripted_model import scripted_model

pytestmark = pytest.mark.once

EXAMPLES = Path(__file__).parents[2] / "examples"


def run_example(cli, name, *arguments, **variables):
    # Nothing else is inherited, so that no real key or proxy can come into it.
    env = {**{key: cli.env[key] for key in ("PATH", "PTC_SSH_CONFIG", "XDG_CONFIG_HOME")}, **variables}
    done = subprocess.run([sys.executable, EXAMPLES / name, *arguments], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_the_anthropic_agent(cli, workspace):
    def answer(stop_reason, *content):
        usage = {"input_tokens": 1, "output_tokens": 1}
        return {
            "id": "m",
            "type": "message",
            "role": "assistant",
            "content": content,
            "stop_reason": stop_reason,
            "usage": usage,
        }

    def use(call_id, name, **arguments):
        return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}

    code = 'return (await tools.read(file_path="a"))["text"] + await tools.local_user()'
    script = [
        answer(
            "tool_use",
            use("1", "write", file_path="a", content="by "),
            use("2", "run_code", code=code, description="Sign"),
        ),
        answer("end_turn", {"type": "text", "text": "Signed."}),
    ]
    with scripted_model(script) as (url, requests):
        done = run_example(
            cli,
            "anthropic_agent.py",
            "--model",
            "scripted",
            "Sign it",
            ANTHROPIC_BASE_URL=url,
            ANTHROPIC_API_KEY="none",
        )
    assert (done.stdout, (workspace / "a").read_text()) == ("Signed.\n", "by ")
    assert "async def local_user" in requests[0]["system"]
    assert {"bash", "local_user", "run_code"} <= {tool["name"] for tool in requests[0]["tools"]}
    assert [message["role"] for message in requests[1]["messages"]] == ["user", "assistant", "user"]
    written, signed = requests[1]["messages"][-1]["content"]
    assert (written["tool_use_id"], written["is_error"]) == ("1", False)
    assert signed["content"][0]["text"].splitlines()[0] == f"by {getpass.getuser()}"


def test_the_openai_agent_lets_the_model_correct_itself(cli):
    def answer(**message):
        return {
            "id": "c",
            "object": "chat.completion",
            "choices": [{"index": 0, "message": {"role": "assistant", **message}}],
        }

    def use(call_id, name, arguments):
        return answer(
            tool_calls=[{"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}]
        )

    program = {
        "code": 'return (await tools.bash(command="echo $((6 * 7))"))["stdout"]["text"]',
        "description": "Multiply",
    }
    script = [
        use("1", "bash", '{"command": "true"}'),
        use("2", "run_code", '{"code": '),
        use("3", "run_code", json.dumps(program)),
        answer(content="It is 42."),
    ]
    with scripted_model(script) as (url, requests):
        done = run_example(
            cli, "openai_agent.py", "--model", "scripted", "Multiply", OPENAI_BASE_URL=url, OPENAI_API_KEY="none"
        )
    assert (done.stdout, done.stderr) == ("It is 42.\n", "  bash: ok\n")
    assert [tool["function"]["name"] for tool in requests[0]["tools"]] == ["run_code"]
    results = {each["tool_call_id"]: each["content"] for each in requests[-1]["messages"] if each["role"] == "tool"}
    assert "Call run_code" in results["1"]
    assert "not valid JSON" in results["2"]
    assert results["3"].startswith("42\n")


def test_the_bare_runtime(cli):
    shown = run_example(cli, "bare_runtime.py").stdout
    assert shown.startswith("log: it is 20")
    for part in ("\nvalue: 'HELLO'\nexception: ", "ZeroDivisionError", "\nlog: spinning\ntimeout: "):
        assert part in shown
