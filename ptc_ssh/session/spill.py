"""Long text is cut down for the model, and kept whole on the host."""

from ptc_ssh.errors import PtcError
from ptc_ssh.link.link import Link
from ptc_ssh.tools.content import encode_text, head_and_tail
from ptc_ssh.tools.results import failure_from

_MAX_NOTE = 4096


async def shorten(link: Link, owner: int, text: str) -> str:
    data, config = encode_text(text), link.config
    try:
        async with link.open("spill.save", {}, owner=owner) as call:
            await call.write(1, data[: config.max_spill_bytes])
            call.end(1)
            path = await call.result()
        held = (
            "All of it is" if len(data) <= config.max_spill_bytes else f"The first {config.max_spill_bytes} bytes are"
        )
        note = f"{held} in {path} on the host: search that file, or read part of it."
    except (PtcError, OSError) as error:
        note = f"The whole text could not be saved ({failure_from(error).message}). Ask for less at a time."
    return head_and_tail(data, config.max_inline_bytes, note[:_MAX_NOTE])
