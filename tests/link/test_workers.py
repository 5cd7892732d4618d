"""The helper's threads, on a stand-in for its loop."""

import queue
import threading
from contextlib import contextmanager, suppress

import pytest

from remote_bootstrap.helper import workers as module
from remote_bootstrap.helper.workers import QUICK_S, Workers

PATIENCE_S = 30


class Server:
    """Each of `requests` is a job to queue, or an error for the loop to raise."""

    def __init__(self):
        self.requests = queue.SimpleQueue()
        self.workers = Workers()
        self.workers.turn = self.turn
        self.turning = threading.Lock()
        self.last_turn_by = self.fault = None

    def turn(self, patience):
        assert self.turning.acquire(blocking=False), "two threads run the loop"
        try:
            self.last_turn_by = threading.get_ident()
            with suppress(queue.Empty):
                request = self.requests.get(timeout=min(patience, QUICK_S if self.workers.backlogged else 0.05))
                if isinstance(request, Exception):
                    raise request
                self.workers.queue(request)
        finally:
            self.turning.release()

    def serve(self):
        try:
            while True:
                self.turn(0 if self.workers.attend() else 1)
        except Exception as error:
            self.fault = error

    def ask(self, job):
        answer = queue.SimpleQueue()
        self.requests.put(lambda: answer.put(job()))
        return answer.get(timeout=PATIENCE_S)


@contextmanager
def serving():
    server, end = Server(), EOFError()
    main = threading.Thread(target=server.serve)
    main.start()
    try:
        yield server
    finally:
        server.requests.put(end)
        main.join(PATIENCE_S)
    assert server.fault is end, "whichever thread has the loop, its error reaches the main one"


@pytest.fixture(autouse=True)
def _no_idle_threads(monkeypatch):
    monkeypatch.setattr(module, "_MAX_IDLE", 0)


@pytest.fixture
def nothing_is_slow(monkeypatch):
    monkeypatch.setattr(module, "QUICK_S", 1000)
    monkeypatch.setattr(module, "_LOAN_S", 1000)


def test_quick_jobs_run_on_the_thread_that_read_them(nothing_is_slow):
    with serving() as server:
        server.ask(int)
        assert all(server.ask(lambda: server.last_turn_by == threading.get_ident()) for _ in range(50))


def test_a_job_that_steps_aside_gets_what_it_waits_for_from_the_loop(nothing_is_slow):
    def waits():
        server.last_turn_by = None
        server.workers.step_aside()
        while server.last_turn_by is None:
            threading.Event().wait(0.001)
        return server.last_turn_by != threading.get_ident()

    with serving() as server:
        assert server.ask(waits)


@pytest.mark.parametrize("stuck", [1, 2, 40])
def test_jobs_that_block_unannounced_hold_up_neither_the_loop_nor_each_other(stuck):
    everyone = threading.Barrier(stuck + 1, timeout=PATIENCE_S)
    with serving() as server:
        for _ in range(stuck):
            server.requests.put(everyone.wait)
        assert [server.ask(lambda n=n: n) for n in range(20)] == list(range(20))
        everyone.wait()


def test_at_the_limit_on_threads_the_loop_goes_on_and_jobs_wait_their_turn(monkeypatch):
    def refuse(*_):
        refused.set()
        raise RuntimeError("can't start new thread")

    started, refused, release, done = (threading.Event() for _ in range(4))
    with serving() as server:
        server.requests.put(lambda: (started.set(), release.wait(PATIENCE_S)))
        assert started.wait(PATIENCE_S)
        monkeypatch.setattr(module._thread, "start_new_thread", refuse)
        server.requests.put(done.set)
        assert refused.wait(PATIENCE_S) and not done.is_set()
        release.set()
        assert done.wait(PATIENCE_S)
