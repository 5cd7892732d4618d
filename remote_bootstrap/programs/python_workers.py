"""Lets multiprocessing's `spawn` and `forkserver` workers find what a program defines.

Such a worker would run the main script again. A program has no file, and running it twice would repeat its effects, so
the worker gets its top-level imports and definitions instead, with the picklable globals that those mention.
"""

from __future__ import annotations

import ast
import marshal
import sys
from multiprocessing import reduction, spawn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from remote_bootstrap.programs.python_source import Program

_DEFINITIONS = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)

# Values load twice: definitions may need constants, and instances need their classes. A step that fails is left to
# show as a NameError in the worker function that needs it.
_IN_WORKER = """
import marshal, pickle, sys
sys.path[:] = path
sys.stdout.reconfigure(line_buffering=True)  # a pool ends its workers without a flush
namespace = vars(sys.modules["__main__"])
def load_values():
    for name in list(values):
        try:
            namespace[name] = pickle.loads(values[name])
            del values[name]
        except Exception:
            pass
load_values()
for code in definitions:
    try:
        exec(marshal.loads(code), namespace)
    except Exception:
        pass
load_values()
"""


def share_definitions(program: Program, namespace: dict[str, Any]) -> None:
    prepare = spawn.get_preparation_data

    def prepare_with_definitions(name: str) -> dict[str, Any]:
        return {**prepare(name), "definitions": _Definitions(program, namespace)}

    spawn.get_preparation_data = prepare_with_definitions


class _Definitions:
    """Unpickling this, which is the first thing that a worker does, defines them."""

    def __init__(self, program: Program, namespace: dict[str, Any]) -> None:
        self._program = program
        self._namespace = namespace

    def __reduce__(self) -> tuple[Any, ...]:
        nodes: list[ast.stmt] = [node for node in self._program.statements if isinstance(node, _DEFINITIONS)]
        mentioned = {part.id for node in nodes for part in ast.walk(node) if isinstance(part, ast.Name)}
        values = {}
        for name in mentioned & self._namespace.keys():
            try:
                values[name] = bytes(reduction.ForkingPickler.dumps(self._namespace[name]))
            except Exception:
                pass
        definitions = [marshal.dumps(self._program.compile_statements([node])) for node in nodes]
        return exec, (_IN_WORKER, {"definitions": definitions, "values": values, "path": sys.path})
