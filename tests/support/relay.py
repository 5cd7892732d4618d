"""A loopback TCP relay that adds latency and breaks connections on demand.

It runs in a process of its own, so that it does not compete for the interpreter of the code being measured.
"""

import queue
import socket
import struct
import subprocess
import sys
import threading
import time
from contextlib import suppress

CHUNK = 1 << 20


class Relay:
    """Use as a context manager. Connections to `.port` reach `target_port` with `rtt_ms` of round trip added."""

    def __init__(self, target_port, rtt_ms=0):
        self._arguments = [str(target_port), str(rtt_ms)]

    def __enter__(self):
        command = [sys.executable, "-IS", __file__, *self._arguments]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.port = int(self._process.stdout.readline())
        return self

    def __exit__(self, *exc_info):
        self._process.kill()
        self._process.communicate()

    def ssh_config(self, host, *lines):
        """The path of an ssh_config that reaches `host` through this relay."""
        return host.write_ssh_config(*lines, port=self.port)

    def cut(self):
        """Reset every open connection. New ones work."""
        self._ask("cut")

    def swallow(self):
        """Silence every open connection for good, and new ones until `restore`. Neither end is told."""
        self._ask("swallow")

    def refuse(self):
        """Reset new connections until `restore`. Open ones carry on."""
        self._ask("refuse")

    def restore(self):
        self._ask("restore")

    @property
    def connections(self):
        """How many connections have arrived so far."""
        return self._ask("count")

    def _ask(self, command):
        print(command, file=self._process.stdin, flush=True)
        return int(self._process.stdout.readline())


def _reset_on_close(sock):
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


class _Connection:
    def __init__(self, near, far, delay, silent):
        self.silent = silent
        self._sockets = near, far
        self._delay = delay
        self._cut = False

    def run(self):
        near, far = self._sockets
        with near, far:
            back = threading.Thread(target=self._pump, args=(far, near), daemon=True)
            back.start()
            self._pump(near, far)
            back.join()

    def cut(self):
        self._cut = True
        for sock in self._sockets:
            with suppress(OSError):
                _reset_on_close(sock)
                sock.shutdown(socket.SHUT_RD)  # wakes the pump, which then closes the socket

    def _chunks(self, source):
        with suppress(OSError):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while not self._cut and (data := source.recv(CHUNK)):
                yield data
        yield b""

    def _pump(self, source, sink):
        if not self._delay:
            for data in self._chunks(source):
                self._deliver(sink, data)
            return
        in_flight = queue.SimpleQueue()
        writer = threading.Thread(target=self._deliver_when_due, args=(in_flight, sink), daemon=True)
        writer.start()
        for data in self._chunks(source):
            in_flight.put((time.monotonic() + self._delay, data))
        writer.join()

    def _deliver_when_due(self, in_flight, sink):
        data = None
        while data != b"":
            due, data = in_flight.get()
            if (wait := due - time.monotonic()) > 0 and not self._cut:
                time.sleep(wait)
            self._deliver(sink, data)

    def _deliver(self, sink, data):
        if self.silent or self._cut:
            return
        try:
            sink.sendall(data) if data else sink.shutdown(socket.SHUT_WR)
        except OSError:
            self.cut()


class _Server:
    def __init__(self, target_port, rtt_ms):
        self._target = ("127.0.0.1", target_port)
        self._delay = rtt_ms / 2000
        self._mode = "restore"
        self._count = 0
        self._open = set()
        self._lock = threading.Lock()

    def serve(self):
        listener = socket.create_server(("127.0.0.1", 0), backlog=256)
        threading.Thread(target=self._accept, args=(listener,), daemon=True).start()
        print(listener.getsockname()[1], flush=True)
        for line in sys.stdin:
            with self._lock:
                self._obey(line.strip())
            print(self._count, flush=True)

    def _obey(self, command):
        if command in ("swallow", "refuse", "restore"):
            self._mode = command
        for connection in self._open:
            if command == "cut":
                connection.cut()
            elif command == "swallow":
                connection.silent = True

    def _accept(self, listener):
        while True:
            threading.Thread(target=self._relay, args=(listener.accept()[0],), daemon=True).start()

    def _relay(self, near):
        with self._lock:
            self._count += 1
            try:
                if self._mode == "refuse":
                    raise ConnectionRefusedError
                far = socket.create_connection(self._target)
            except OSError:
                _reset_on_close(near)
                near.close()
                return
            connection = _Connection(near, far, self._delay, silent=self._mode == "swallow")
            self._open.add(connection)
        connection.run()
        with self._lock:
            self._open.discard(connection)


if __name__ == "__main__":
    _Server(int(sys.argv[1]), float(sys.argv[2])).serve()
