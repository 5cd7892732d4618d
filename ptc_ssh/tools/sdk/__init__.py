"""The declarations from which a model learns to call the tools in a program."""

from ptc_ssh.runtime.types import Language
from ptc_ssh.tools.sdk import python, typescript
from ptc_ssh.tools.view import View


def sdk_text(view: View, language: Language) -> str:
    """The same tools give the same bytes, in whatever order they were registered, so prompt caches hold."""
    write = python.write if language == "python" else typescript.write
    return view.derive(language, lambda: write([view.tools[name] for name in sorted(view.tools)]))
