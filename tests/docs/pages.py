"""The code blocks of the README and the manual. As a script, it runs those of one page, in order."""

import ast
import asyncio
import re
import shlex
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

EXAMPLE_HOSTS = ("build1", "build2", "build")
EXAMPLE_WORKSPACE = "/srv/app"

_BLOCK = re.compile(r"(?:^ *<!-- (?P<note>.*) -->\n+)?^ *```(?P<language>\w*)\n(?P<code>(?s:.*?))^ *```$", re.M)
_OURS = re.compile(r"((echo|printf|cat) [^|]*\| *)?ptc-ssh ")


@dataclass
class Block:
    line: int
    language: str
    code: str
    note: str

    @property
    def file(self):
        return self.note.removeprefix("file: ") if self.note.startswith("file: ") else None

    @property
    def runnable(self):
        """What there is to run. Of a shell block that is the `ptc-ssh` commands, and not those that install."""
        if self.file or self.note == "not run":
            return ""
        if self.language == "sh":
            return "".join(command for command in _commands(self.code) if _OURS.match(command))
        return self.code if self.language == "python" else ""


def blocks_of(page):
    text = page.read_text()
    return [
        Block(
            text.count("\n", 0, each.start("code")), each["language"], textwrap.dedent(each["code"]), each["note"] or ""
        )
        for each in _BLOCK.finditer(text)
    ]


def _commands(script):
    command = ""
    for line in script.splitlines(keepends=True):
        command += line
        if _is_whole(command):
            yield command
            command = ""
    assert not command, f"unfinished command: {command}"


def _is_whole(command):
    if document := re.search(r"<<-?'?(\w+)", command.partition("\n")[0]):
        return command.splitlines()[-1] == document[1]
    try:
        shlex.split(command, comments=True)
    except ValueError:
        return False
    return not command.endswith("\\\n")


def run(page, workspace):
    for block in blocks_of(page):
        code = block.runnable.replace(EXAMPLE_WORKSPACE, workspace)
        print(f"{page.name}:{block.line}", flush=True)
        if block.file:
            Path(block.file).parent.mkdir(parents=True, exist_ok=True)
            Path(block.file).write_text(block.code.replace(EXAMPLE_WORKSPACE, workspace))
        elif code and block.language == "sh":
            subprocess.run(["bash", "-e", "-o", "pipefail", "-c", code], check=True)
        elif code:
            # Padded, so that a traceback shows the page's own lines.
            compiled = compile("\n" * block.line + code, str(page), "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            if coroutine := eval(compiled, {"__name__": "__main__"}):
                asyncio.run(coroutine)


if __name__ == "__main__":
    run(Path(sys.argv[1]), sys.argv[2])
