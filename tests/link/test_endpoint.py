"""The link's rules, with no I/O."""

import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from remote_bootstrap.wire import frames
from remote_bootstrap.wire.pacing import FIRST_WINDOW, MAX_WINDOW, MIN_WINDOW, Pacer
from remote_bootstrap.wire.streams import FIRST_CREDIT
from tests.fuzz.choices import Choices
from tests.link.simulation import MARKER, POOL, Simulation


def opened(streams=1):
    link = Simulation()
    for _ in range(streams):
        link.open()
    link.settle()
    return link


def test_every_byte_arrives_once_and_in_order_through_random_cuts():
    seen = Counter()

    @settings(derandomize=True, deadline=None, max_examples=80)
    @given(st.integers(0, 2**32), st.integers(200, 3000))
    def holds(seed, length):
        link = Simulation()
        link.run(Choices(random.Random(seed).randbytes(length)))
        seen.update(link.seen)

    holds()
    faults = ["cut going up", "cut going down", "cut in a resume", "resumed", "overtaken", "out of order", "damaged"]
    assert all(seen[fault] >= 10 for fault in faults), seen


@pytest.mark.parametrize("again", [False, True], ids=["once", "and in the replay"])
def test_a_cut_at_each_byte_of_an_exchange(again):
    for position in range(200):
        link = opened()
        for end in (link.client, link.helper):
            for text in (b"first", b"second"):
                link.write(end, 1, 1, text)
                link.flush(end)
        link.carry_up(position)
        link.carry_down(199 - position)
        link.cut()
        if again:
            link.admit()
            link.flush(link.helper)
            link.carry_down(position)
            link.flush(link.client)
            link.carry_up(position // 2)
            link.cut()
        link.finish()


def test_with_no_acknowledgement_the_replay_is_bounded_and_the_rest_waits():
    link = opened(streams=20)
    for stream_id in range(1, 21):
        link.client.write(link.streams[link.client][stream_id].port(1), POOL)
    kept = sum(map(len, link.client.output()))
    assert FIRST_WINDOW <= kept < FIRST_WINDOW + 2 * frames.MAX_PAYLOAD
    assert link.client.output() == [] and link.client.backlogged

    link.client.write(link.streams[link.client][1].port(0), b"a small message goes ahead")
    assert len(link.client.output()) == 1


@pytest.mark.parametrize("window", [MIN_WINDOW, MAX_WINDOW])
def test_bulk_data_flows_with_no_heartbeat_and_few_acknowledgements(window):
    link = opened()
    link.client.pacer.window, link.client.pacer.acknowledged = window, lambda *_: None
    link.client.write(link.streams[link.client][1].port(1), POOL[:FIRST_CREDIT])
    answers = 0
    while link.client.backlogged:
        sent = link.client.output()
        assert sent, "it waits for an acknowledgement that it has not asked for"
        for frame in frames.Decoder(MARKER).feed(b"".join(sent)):
            link.helper.receive(frame)
            for answer in frames.Decoder(MARKER).feed(b"".join(link.helper.output())):
                answers += 1
                link.client.receive(answer)
    assert 0 < answers <= FIRST_CREDIT // min(window, 1024 * 1024)


def test_a_port_that_nobody_reads_stops_at_its_credit_and_delays_no_other():
    link = opened()
    unread = link.streams[link.helper][1].port(1)
    link.helper.write(unread, POOL)
    link.write(link.helper, 1, 2, POOL)
    link.settle()
    assert not link.flows[link.helper, 1, 2].unread
    assert sum(map(len, link.streams[link.client][1].port(1).inbox)) == FIRST_CREDIT
    assert unread.queued == len(POOL) - FIRST_CREDIT


def test_a_cancel_survives_a_cut_and_passes_queued_data():
    link = opened()
    stream = link.streams[link.client][1]
    link.client.write(stream.port(1), POOL)
    link.client.cancel(stream)
    link.flush(link.client)
    link.cut()
    link.settle()
    assert link.streams[link.helper][1].cancelled and stream.port(1).queued


def test_a_peer_cannot_resume_from_a_frame_that_is_gone_or_was_never_sent():
    link = opened()
    for received, complaint in ((0, "has acknowledged"), (2, "never sent")):
        with pytest.raises(frames.WireError, match=complaint):
            link.client.resume(received)


def test_a_stream_cannot_be_opened_twice():
    link = opened()
    with pytest.raises(frames.WireError, match="out of turn"):
        link.helper.receive((frames.OPEN, 0, 1, 0, link.helper.received, b""))


def test_the_window_follows_the_path_within_its_limits():
    pacer = Pacer()
    for delay, limit in ((0.05, MAX_WINDOW), (1, MIN_WINDOW)):
        windows = []
        for _ in range(600):
            pacer.acknowledged(frames.MAX_PAYLOAD, delay, window_was_full=True)
            windows.append(pacer.window)
        assert limit in windows and MIN_WINDOW <= min(windows) <= max(windows) <= MAX_WINDOW
    assert pacer.window > MIN_WINDOW, "a path that has become longer is filled again"


@pytest.mark.parametrize(("delay", "grows"), [(0.02, True), (0.03, False)])
def test_on_a_short_path_the_time_to_encrypt_a_window_is_no_queue(delay, grows):
    pacer = Pacer()
    pacer.acknowledged(100, 0.0005, window_was_full=False)
    pacer.acknowledged(frames.MAX_PAYLOAD, delay, window_was_full=True)
    assert (pacer.window > FIRST_WINDOW) == grows
