"""A complete coding agent on the OpenAI SDK, whose model calls every tool from programs.

pip install openai
export OPENAI_API_KEY=...
python examples/openai_agent.py --backend build1:/srv/app --model MODEL "Why does make test fail?"
"""

import argparse
import asyncio
import sys

import openai

import ptc_ssh


def show_progress(event: ptc_ssh.Event) -> None:
    if event.type == "tool/ptc-dispatch":
        print(f"  {event.name}: {event.data['code'] or 'ok'}", file=sys.stderr)


async def main(task: str, model: str, target: str | None, max_turns: int) -> None:
    async with (
        openai.AsyncOpenAI() as client,
        ptc_ssh.connect(target) as backend,
        ptc_ssh.Session(backend, ptc_ssh.ToolRegistry(mode="ptc"), on_event=show_progress) as session,
    ):
        messages = [{"role": "system", "content": session.system_prompt()}, {"role": "user", "content": task}]
        for _ in range(max_turns):
            response = await client.chat.completions.create(
                model=model, tools=session.tool_definitions("openai"), messages=messages
            )
            message = response.choices[0].message
            messages.append(message)
            if message.content:
                print(message.content)
            if not message.tool_calls:
                return
            # The arguments are JSON text. If it is broken, the model is told so in the result.
            calls = [(call.function.name, call.function.arguments, call.id) for call in message.tool_calls]
            messages += session.tool_results(await session.call_many(calls), "openai")
        raise SystemExit(f"Stopped after {max_turns} turns.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="A coding agent that works on a remote host.")
    parser.add_argument("task")
    parser.add_argument("--model", required=True)
    parser.add_argument("--backend", dest="target", help="a target or profile (default: $PTC_SSH_BACKEND)")
    parser.add_argument("--max-turns", type=int, default=50)
    asyncio.run(main(**vars(parser.parse_args())))
