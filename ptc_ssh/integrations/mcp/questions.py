"""An approval as an elicitation form."""

import asyncio
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import mcp_types as types

from ptc_ssh.tools.content import encode_text, head_and_tail, is_longer
from ptc_ssh.tools.decisions import ApprovalRequest

FORMS = types.ClientCapabilities(elicitation=types.ElicitationCapability(form=types.FormElicitationCapability()))

# A form with no field would do, but a client may accept one of those without showing it.
SCHEMA = {
    "type": "object",
    "properties": {"approve": {"type": "boolean", "title": "Allow this call", "default": False}},
    "required": ["approve"],
}
_SHOWN_BYTES = 20_000


@dataclass(frozen=True)
class Question:
    request: ApprovalRequest
    host: str
    verdict: asyncio.Future[bool]

    @property
    def message(self) -> str:
        request = self.request
        lines = [f"Allow {request.name} on {self.host}?", *filter(None, [request.reason]), ""]
        for name, value in request.arguments.items():
            lines += _argument_lines(name, value)
        # A model wrote these words, so nothing in them may hide or redraw the rest.
        return "\n".join(line if line.isprintable() else repr(line) for line in lines)

    def as_input_request(self) -> types.ElicitRequest:
        return types.ElicitRequest(params=types.ElicitRequestFormParams(message=self.message, requested_schema=SCHEMA))

    def settle(self, answer: object) -> None:
        """Anything but a clear yes is a no."""
        accepted = isinstance(answer, types.ElicitResult) and answer.action == "accept" and answer.content
        if not self.verdict.done():
            self.verdict.set_result(isinstance(accepted, dict) and accepted.get("approve") is True)


def _argument_lines(name: str, value: Any) -> Iterator[str]:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if is_longer(text, _SHOWN_BYTES):
        text = head_and_tail(encode_text(text), _SHOWN_BYTES)
    if "\n" in text:
        yield f"{name}:"
        yield from (f"    {line}".expandtabs(4) for line in text.split("\n"))
    else:
        yield f"{name}: {text}"
