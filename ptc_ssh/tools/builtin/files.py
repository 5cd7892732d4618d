"""`read`, `read_image`, `write` and `edit`."""

from typing import Any

from ptc_ssh.tools.content import Image
from ptc_ssh.tools.context import ToolContext
from ptc_ssh.tools.host_tool import HostTool, with_one_shot
from ptc_ssh.tools.schema import array, boolean, choice, integer, nonblank, nullable, record, string
from remote_bootstrap.files.lines import READ, add_lines

SHOWN_LINES = 2000
SHOWN_LINE_LENGTH = 2000
SHOWN_BYTES = 48_000
SHOWN_DIFF_LENGTH = 4000

_PATH = nonblank("On the host. A relative path starts at the workspace.")
_ENCODING = nonblank("Such as latin-1 or utf-16. Default utf-8.")


def clip(line: str) -> str:
    over = len(line) - SHOWN_LINE_LENGTH
    return f"{line[:SHOWN_LINE_LENGTH]} [{over} more characters]" if over > 0 else line


def _read_params(args: dict[str, Any], ctx: ToolContext) -> dict[str, Any]:
    """A model is shown no more than this, while a program gets the whole file."""
    return args if ctx.parent_id else {"limit": SHOWN_LINES, **args}


def _render_read(args: dict[str, Any], value: dict[str, Any]) -> str:
    shown: list[str] = []
    room = SHOWN_BYTES
    for line in value["lines"][:SHOWN_LINES]:
        row = f"{line['number']}: {clip(line['text'])}"
        room -= len(row.encode()) + 1
        if room < 0:
            break
        shown.append(row)
    first, total = value["offset"], value["totalLines"]
    last = first + len(shown) - 1
    if last < total:
        notes = [f"[Lines {first}-{last} of {total}. Continue with offset={last + 1}.]"]
    else:
        notes = [f"[End of file, {total} line{'s' * (total != 1)}.]" if total else "[The file is empty.]"]
    if value["lossy"]:
        notes.append("[Bytes that did not decode are shown as U+FFFD. Pass the file's encoding to see them.]")
    return "\n".join([value["path"], *shown, *notes])


def _render_image(args: dict[str, Any], value: dict[str, Any]) -> str:
    image = value["image"]
    return f"{value['path']}: {image['mediaType']}, {image['width']}x{image['height']}, {image['bytes']} bytes"


def _render_write(args: dict[str, Any], value: dict[str, Any]) -> str:
    return f"{'Created' if value['operation'] == 'create' else 'Updated'} {value['path']}"


def _render_edit(args: dict[str, Any], value: dict[str, Any]) -> str:
    count, diff = value["replacements"], value["diff"]
    if len(diff) > SHOWN_DIFF_LENGTH:
        diff = diff[:SHOWN_DIFF_LENGTH] + "\n[the rest of the diff is left out]"
    return f"Edited {value['path']}: {count} replacement{'s' * (count != 1)}\n{diff}".rstrip("\n")


TOOLS = (
    HostTool(
        name="read",
        op=READ,
        description=f"Read a text file. You see up to {SHOWN_LINES} numbered lines; a program gets the whole file.",
        input_schema=record(
            {"file_path": _PATH},
            {
                "offset": integer("The first line, from 1.", minimum=1),
                "limit": integer("How many lines.", minimum=1),
                "encoding": _ENCODING,
            },
        ),
        output_schema=record(
            {
                "path": string(),
                "offset": integer(),
                "lines": array(record({"number": integer(), "text": string()}), "Without line ends."),
                "totalLines": integer(),
                "text": string("Those lines exactly, line ends included."),
                "truncated": boolean("The file goes on after them."),
                "lossy": boolean("Some bytes did not decode and became U+FFFD."),
            }
        ),
        params=_read_params,
        complete=add_lines,
        render=_render_read,
        parallel=True,
        read_only=True,
        spills=False,
    ),
    HostTool(
        name="read_image",
        op="files.tools.read_image",
        description="Look at a PNG, JPEG, GIF or WebP file. From a program, you see it once the program ends.",
        input_schema=record({"file_path": _PATH}),
        output_schema=record(
            {
                "path": string(),
                "image": record(
                    {
                        "mediaType": string(),
                        "bytes": integer(),
                        "width": integer(),
                        "height": integer(),
                        "name": string(),
                    }
                ),
            }
        ),
        render=_render_image,
        attach=lambda value, data: Image(data, value["image"]["mediaType"]),
        parallel=True,
        read_only=True,
    ),
    HostTool(
        name="write",
        op="files.tools.write",
        description="Create a file and its folders, or replace one that you have read. For part of a file, use edit.",
        input_schema=record({"file_path": _PATH, "content": string()}, {"encoding": _ENCODING}),
        output_schema=record(
            {
                "path": string(),
                "operation": choice("create", "update"),
                "diff": nullable(string("Unified. Null for a new, binary or very large file.")),
            }
        ),
        params=with_one_shot,
        render=_render_write,
        destructive=True,
        escalates=True,
    ),
    HostTool(
        name="edit",
        op="files.tools.edit",
        description="Replace exact text in a file that you have read. The text must occur once, unless replace_all.",
        input_schema=record(
            {
                "file_path": _PATH,
                "old_string": string("Literal, without line numbers.", minLength=1),
                "new_string": string(),
            },
            {"replace_all": boolean(), "encoding": _ENCODING},
        ),
        output_schema=record({"path": string(), "replacements": integer(), "diff": string("Unified.")}),
        params=with_one_shot,
        render=_render_edit,
        destructive=True,
        escalates=True,
    ),
)
