"""A session's events as OpenTelemetry spans. Arguments and results stay out of them, since they may hold secrets."""

from opentelemetry.trace import Span, Tracer, set_span_in_context

from ptc_ssh.tools.events import Event
from ptc_ssh.tracing import end_span


class CallSpans:
    """Hears of one batch or run, and of all that it calls."""

    def __init__(self, tracer: Tracer, backend: str) -> None:
        self._tracer = tracer
        self._backend = backend
        self._open: dict[str | None, Span] = {}

    def __call__(self, event: Event) -> None:
        if event.type in ("tool/call", "tool/ptc-dispatch-start"):
            self._open[event.call_id] = self._start(event)
        elif event.type in ("tool/result", "tool/ptc-dispatch"):
            if span := self._open.pop(event.call_id, None):
                end_span(span, event.data.get("code"))
        elif span := self._open.get(event.call_id):
            span.add_event(event.type, {"outcome": event.data["outcome"]} if "outcome" in event.data else None)

    def _start(self, event: Event) -> Span:
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": event.name,
            "gen_ai.tool.call.id": event.call_id,
            "ptc_ssh.backend": self._backend,
            "ptc_ssh.session": event.session_id,
            "ptc_ssh.agent": event.agent,
        }
        parent = self._open.get(event.parent_id)
        context = set_span_in_context(parent) if parent else None
        return self._tracer.start_span(f"execute_tool {event.name}", context, attributes=attributes)
