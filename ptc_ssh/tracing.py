"""OpenTelemetry spans. There are none, and they cost nothing, until the application sets a tracer provider."""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opentelemetry.trace import Span, Tracer

_ORDINARY_ENDS = ("resumed", "closed")


def active_tracer() -> "Tracer | None":
    if "opentelemetry.trace" not in sys.modules:
        return None
    from opentelemetry import trace

    provider = trace.get_tracer_provider()
    idle = isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider)
    return None if idle else provider.get_tracer("ptc_ssh")


def end_span(span: "Span", error: str | None) -> None:
    from opentelemetry.trace import StatusCode

    if error is not None:
        span.set_attribute("error.type", error)
        span.set_status(StatusCode.ERROR)
    span.end()


class ReconnectSpans:
    """One span for each time that a link is down. Each is a trace of its own, since it delays every call."""

    def __init__(self, backend: str) -> None:
        self._backend = backend
        self._span: Span | None = None

    def note(self, state: str, detail: str) -> None:
        if state != "reconnecting":
            span, self._span = self._span, None
            if span is not None:
                span.set_attribute("ptc_ssh.outcome", state)
                end_span(span, None if state in _ORDINARY_ENDS else "LINK_LOST")
        elif self._span is None and (tracer := active_tracer()):
            from opentelemetry.context import Context

            attributes = {"ptc_ssh.backend": self._backend, "ptc_ssh.cause": detail}
            self._span = tracer.start_span("ptc_ssh.reconnect", Context(), attributes=attributes)
