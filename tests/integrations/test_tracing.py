import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import ptc_ssh
from ptc_ssh.testing import LoopbackServer
from tests.support.network import Watched

pytestmark = pytest.mark.once


@pytest.fixture
def spans(monkeypatch):
    """The global provider can be set only once in a process, and would then trace every later test."""
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    return exporter.get_finished_spans


async def test_a_run_and_its_calls_are_spans_under_the_callers(backend, spans):
    code = "await tools.bash(command='echo hunter2')\nawait tools.read(file_path='missing')"
    async with ptc_ssh.Session(backend) as session:
        with trace.get_tracer_provider().get_tracer("test").start_as_current_span("turn"):
            await session.run_code(code)
    bash, read, run, turn = spans()
    assert [span.name for span in (bash, read, run)] == [f"execute_tool {n}" for n in ("bash", "read", "run_code")]
    assert [span.parent.span_id for span in (bash, read, run)] == [s.context.span_id for s in (run, run, turn)]
    assert [span.attributes.get("error.type") for span in (bash, read, run)] == [
        None,
        "FS_NOT_FOUND",
        "CODE_RUN_FAILED",
    ]
    assert not any("hunter2" in span.to_json() for span in spans())


async def test_a_reconnect_is_a_span(spans, empty_home):
    async with LoopbackServer() as server, ptc_ssh.connect(server.config) as backend:
        watched = Watched(backend)
        server.drop_connections()
        await watched.reaches("resumed")
    [span] = spans()
    assert (span.name, span.attributes["ptc_ssh.outcome"], span.status.is_ok) == ("ptc_ssh.reconnect", "resumed", True)
