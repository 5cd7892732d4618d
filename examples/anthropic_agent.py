"""A complete coding agent on the Anthropic SDK.

pip install anthropic
export ANTHROPIC_API_KEY=...
python examples/anthropic_agent.py --backend build1:/srv/app --model MODEL "Why does make test fail?"
"""

import argparse
import asyncio
import getpass

import anthropic

import ptc_ssh

registry = ptc_ssh.ToolRegistry()


@registry.tool(parallel=True, read_only=True)
def local_user() -> str:
    """The login name of the person who started this agent."""
    return getpass.getuser()  # This runs here, also when a program on the host calls it.


def approve(request: ptc_ssh.ApprovalRequest) -> bool:
    return input(f"{request.name} {request.arguments!r}\n{request.reason!r}\nAllow? [y/N] ").strip() == "y"


async def main(task: str, model: str, target: str | None, max_turns: int) -> None:
    async with (
        anthropic.AsyncAnthropic() as client,
        ptc_ssh.connect(target) as backend,
        ptc_ssh.Session(backend, registry, approver=approve) as session,
    ):
        messages = [{"role": "user", "content": task}]
        for _ in range(max_turns):
            response = await client.messages.create(
                model=model,
                max_tokens=8192,
                system=session.system_prompt(),
                tools=session.tool_definitions("anthropic"),
                messages=messages,
            )
            messages.append({"role": "assistant", "content": response.content})
            for block in response.content:
                if block.type == "text":
                    print(block.text)
            if response.stop_reason == "max_tokens":  # Its last call may be cut short, so it must not run.
                raise SystemExit("The model ran out of tokens.")
            calls = [(block.name, block.input, block.id) for block in response.content if block.type == "tool_use"]
            if not calls:
                return
            messages += session.tool_results(await session.call_many(calls), "anthropic")
        raise SystemExit(f"Stopped after {max_turns} turns.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="A coding agent that works on a remote host.")
    parser.add_argument("task")
    parser.add_argument("--model", required=True)
    parser.add_argument("--backend", dest="target", help="a target or profile (default: $PTC_SSH_BACKEND)")
    parser.add_argument("--max-turns", type=int, default=50)
    asyncio.run(main(**vars(parser.parse_args())))
