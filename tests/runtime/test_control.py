"""The frame checker, without a connection."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ptc_ssh.config.models import BackendConfig
from ptc_ssh.runtime.control import CallFrame, Control, DoneFrame, LogFrame, ProtocolViolation
from ptc_ssh.runtime.types import Binding, RunError
from remote_bootstrap.wire.records import record

READY = {"type": "ready"}
DONE = {"type": "done"}


def call(id=1, **fields):
    return {"type": "call", "id": id, "global": "lab", "name": "echo", "args": {}, **fields}


def wire(*frames):
    return b"".join(record(frame if isinstance(frame, bytes) else json.dumps(frame).encode()) for frame in frames)


def control():
    config = BackendConfig(kind="local", max_message_bytes=1000, max_pending_calls=3)
    return Control([Binding("lab", {"echo": print})], config)


def test_frames_come_out_the_same_however_the_bytes_are_cut():
    data = wire(READY, {"type": "log", "text": "é"}, call(args=[1]), {**DONE, "value": None})
    checker = control()
    frames = [frame for index in range(len(data)) for frame in checker.receive(data[index : index + 1])]
    assert frames == [LogFrame("é"), CallFrame(1, "lab", "echo", [1]), DoneFrame(None, has_value=True)]


def test_an_error_counts_over_a_value():
    done = {**DONE, "value": 1, "error": {"kind": "exception", "message": "m"}}
    assert list(control().receive(wire(READY, done))) == [DoneFrame(error=RunError("exception", "m"))]


VIOLATIONS = {
    "call before ready": ([call()], 0),
    "second ready": ([READY, READY], 0),
    "empty": ([READY, b""], 0),
    "bad UTF-8": ([READY, b'{"type":"log","text":"\xff"}'], 0),
    "lone surrogate": ([READY, call(args="\ud800")], 0),
    "NaN": ([READY, call(args=float("nan"))], 0),
    "not an object": ([READY, [1]], 0),
    "unknown type": ([READY, {"type": "reply"}], 0),
    "log without text": ([READY, {"type": "log", "text": 1}], 0),
    "skipped id": ([READY, call(2)], 0),
    "true for 1": ([READY, call(True)], 0),
    "repeated id": ([READY, call(), call()], 1),
    "undeclared member": ([READY, call(name="__class__")], 0),
    "undeclared namespace": ([READY, call(**{"global": "os"})], 0),
    "unhashable member": ([READY, call(name=[])], 0),
    "no args": ([READY, {"type": "call", "id": 1, "global": "lab", "name": "echo"}], 0),
    "deep args": ([READY, call(args=json.loads("[" * 129 + "]" * 129))], 0),
    "too many pending": ([READY, *map(call, range(1, 5))], 3),
    "too many pending bytes": ([READY, call(1, args="x" * 500), call(2, args="x" * 500)], 1),
    "claims timeout": ([READY, {**DONE, "error": {"kind": "timeout", "message": ""}}], 0),
    "error without message": ([READY, {**DONE, "error": {"kind": "exception"}}], 0),
    "call after done": ([READY, DONE, call()], 1),
}


@pytest.mark.parametrize(("frames", "passed"), VIOLATIONS.values(), ids=VIOLATIONS)
def test_a_violation_stops_the_channel_for_good(frames, passed):
    checker, seen = control(), []
    with pytest.raises(ProtocolViolation):
        for frame in checker.receive(wire(*frames)):
            seen.append(frame)
    assert len(seen) == passed
    assert list(checker.receive(wire(call(passed + 1)))) == []


def test_an_oversized_frame_is_refused_from_its_length_alone():
    with pytest.raises(ProtocolViolation, match="1001 bytes"):
        list(control().receive((1001).to_bytes(4, "big")))


def test_answering_makes_room():
    checker = control()
    list(checker.receive(wire(READY)))
    for number in range(1, 20):
        assert len(list(checker.receive(wire(call(number, args="x" * 800))))) == 1
        assert checker.release(number)
        assert not checker.release(number)


junk = st.none() | st.booleans() | st.integers(0, 3) | st.lists(st.none(), max_size=1)
junk |= st.sampled_from(["ready", "call", "log", "done", "lab", "echo", {"kind": [], "message": ""}])
mutations = st.dictionaries(st.sampled_from([*call(), "text", "value", "error"]), junk, max_size=2)


@settings(derandomize=True, deadline=None)
@given(st.lists(mutations, max_size=5), st.binary(max_size=12))
def test_whatever_comes_only_declared_calls_pass_in_order(changes, tail):
    data = wire(READY, *({**call(number), **change} for number, change in enumerate(changes, 1))) + tail
    calls = []
    try:
        for frame in control().receive(data):
            if isinstance(frame, CallFrame):
                calls.append((frame.id, frame.global_name, frame.name))
    except ProtocolViolation:
        pass
    assert calls == [(number, "lab", "echo") for number in range(1, min(len(calls), 3) + 1)]
