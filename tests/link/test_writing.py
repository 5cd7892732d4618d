"""Large frames are lent to a pipe, and copied into anything else."""

import os
import socket
from collections import deque

import pytest

from remote_bootstrap import descriptors
from remote_bootstrap.helper.connection import lend_frame


def socket_pair():
    return [end.detach() for end in socket.socketpair()]


@pytest.fixture(params=[os.pipe, socket_pair])
def ends(request):
    ends = request.param()
    for fd in ends:
        os.set_blocking(fd, False)
    yield ends
    descriptors.close_all(ends)


def test_frames_arrive_whole_and_in_order_however_little_fits(ends):
    frames = [os.urandom(size) for size in (300_001, 7, 65_537, 65_536, 262_184, 1)]
    unsent, arrived = deque(frames), b""
    while unsent:
        descriptors.write_ready(ends[1], unsent, lend_frame)
        arrived += os.read(ends[0], 9_999)
    assert arrived + b"".join(descriptors.read_buffered(ends[0])) == b"".join(frames)


def test_a_reader_that_has_gone_is_an_error(ends):
    descriptors.silence(ends[0])
    with pytest.raises(BrokenPipeError):
        descriptors.write_ready(ends[1], deque([bytes(100_000)]), lend_frame)
