"""The output budget, without a connection."""

from hypothesis import given, settings
from hypothesis import strategies as st

from ptc_ssh.link import codec
from ptc_ssh.runtime.output import Output


def size(value):
    return len(codec.dumps(value))


def test_bytes_become_lines_with_split_characters_whole_and_bad_bytes_visible():
    streamed = []
    output = Output(1000, streamed.append)
    for fd, data in [(1, b"a\xf0\x9f"), (2, b"other\n"), (1, b"\x98\x80b\n\n\xff"), (1, b"\x00end")]:
        output.feed(fd, data)
    assert streamed == ["other", "a😀b", ""]
    output.flush()
    assert output.logs == streamed == ["other", "a😀b", "", "\\xff\x00end"]


def test_an_exact_fit_passes():
    logs, value = ["é\n", "b"], {"x": 1}
    for spare, fits in ((0, True), (-1, False)):
        output = Output(size(logs) + size(value) + spare, None)
        output.add(logs)
        assert output.fits(value) is fits


def test_a_line_without_end_cannot_outgrow_the_budget():
    output = Output(200_000, None)
    for _ in range(100):
        output.feed(1, b"x" * 50_000)
    assert output.overflowed
    message = output.cut().message
    assert size(output.logs) + size(message) == 200_000


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text('aé"\n😀', max_size=60), max_size=12), st.integers(4, 400))
def test_a_cut_keeps_the_start_and_stays_within_the_budget(entries, budget):
    output = Output(budget, None)
    for entry in entries:
        output.add([entry])
    message = output.cut().message
    assert size(output.logs) + size(message) <= budget
    assert "\0".join(entries).startswith("\0".join(output.logs))
