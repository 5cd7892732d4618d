"""The least that a host can do for each job, given that the link resumes and that commands are sandboxed.

One thread serves `wire`'s endpoint. A request opens a stream, and its first word names the job. Nothing is limited,
files are opened by name, only a write consults the sandbox's rules, and programs are not confined.
"""

import ast
import asyncio
import collections
import json
import os
import select
import sys
import time

from remote_bootstrap.descriptors import CHUNK, close_all, widen, write_ready
from remote_bootstrap.files.lines import add_lines
from remote_bootstrap.helper.connection import REST_S, lend_frame
from remote_bootstrap.helper.helper import Helper
from remote_bootstrap.processes.child import Child
from remote_bootstrap.wire import frames
from remote_bootstrap.wire.endpoint import Endpoint
from remote_bootstrap.wire.streams import HIGH_WATER


class Tools:
    """In a program: calls and their results are lines of JSON, answered in order."""

    def __init__(self, calls, results):
        self.loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self.loop)
        self.loop.add_reader(results, self._receive)
        self._calls, self._results = calls, results
        self._waiting, self._unsent, self._rest = collections.deque(), [], b""

    async def echo(self, **arguments):
        self._unsent.append(json.dumps(arguments) + "\n")
        if not self._waiting:
            self._send()
        elif len(self._unsent) == 1:
            self.loop.call_soon(self._send)
        self._waiting.append(self.loop.create_future())
        return await self._waiting[-1]

    async def read(self, **arguments):
        value = await self.echo(**arguments)
        add_lines(value)
        return value

    def _send(self):
        os.write(self._calls, "".join(self._unsent).encode())
        self._unsent.clear()

    def _receive(self):
        *lines, self._rest = (self._rest + os.read(self._results, CHUNK)).split(b"\n")
        for line in lines:
            self._waiting.popleft().set_result(json.loads(line))


class Program:
    """A fork that has asyncio loaded, and runs the one program that it is sent. Its `result` is sent back."""

    def __init__(self):
        (self.calls, calls), (results, self.results) = os.pipe(), os.pipe()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                os.close(self.results)
                tools = Tools(calls, results)
                names = {"tools": tools, "asyncio": asyncio, "os": os}
                code = compile(os.read(results, CHUNK), "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
                awaiting = eval(code, names)
                if awaiting:
                    tools.loop.run_until_complete(awaiting)
                os.write(calls, json.dumps(names.get("result")).encode())
            finally:
                os._exit(0)
        os.close(calls)
        os.close(results)
        self._rest = b""

    def answer(self, data):
        *lines, self._rest = (self._rest + data).split(b"\n")
        for line in lines:
            if b"file_path" in line:
                line = json.dumps({"text": read(json.loads(line)["file_path"]).decode(), "offset": 1}).encode()
            os.write(self.results, line + b"\n")


def read(path):
    with open(path, "rb", buffering=0) as file:
        return file.read()


def write_durably(folder, data):
    """The system calls that no atomic, durable write can do without."""
    draft = os.open(f"{folder}/draft", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644)
    os.write(draft, data)
    os.fsync(draft)
    os.close(draft)
    os.rename(f"{folder}/draft", f"{folder}/durable")
    listing = os.open(folder, os.O_RDONLY)
    os.fsync(listing)
    os.close(listing)


class Server:
    def __init__(self, marker, helper):
        self._requests = []
        self._link = Endpoint(marker, time.monotonic, self._requests.append)
        self._decoder = frames.Decoder(marker)
        self._sandbox, self._owner, self._workspace = helper.default_sandbox, helper.owner(None), helper.workspace
        self._environment = self._sandbox.environment()
        self._program = Program()

    def serve(self):
        os.write(1, self._link.signal(frames.HELLO))
        while True:
            self._receive()
            while self._requests:
                stream = self._requests.pop()
                job, _, argument = self._link.read(stream.port(0)).partition(b" ")
                self._link.close(stream, getattr(self, job.decode())(stream.port(1), argument) or b"")
                self._send()
                if job == b"program":
                    os.close(self._program.calls)
                    os.close(self._program.results)
                    self._program = Program()

    def nothing(self, port, argument):
        pass

    def run(self, port, argv):
        """Gives the exit code and both outputs. The link is served meanwhile, or it could not resume."""
        (stdout, stdout_in), (stderr, stderr_in) = os.pipe(), os.pipe()
        with self._start(json.loads(argv), {1: stdout_in, 2: stderr_in}) as child:
            outputs, unended = {stdout: b"", stderr: b""}, {stdout, stderr, child.fileno()}
            while unended:
                for fd in select.select([0, *unended], [], [])[0]:
                    if fd == 0:
                        self._receive()
                    elif fd in outputs and (data := os.read(fd, CHUNK)):
                        outputs[fd] += data
                    else:
                        unended.remove(fd)
            child.wait()
        close_all(outputs)
        return b"%d\0%b\0%b" % (child.exit_code, *outputs.values())

    def read(self, port, path):
        return read(path)

    def write(self, port, data):
        assert not self._sandbox.layout.refusal(f"{self._workspace}/durable", write=True)
        write_durably(".", data)

    def download(self, port, path):
        with open(path, "rb") as file:
            self._relay(port, file.fileno())

    def stdout(self, port, path):
        output, output_in = os.pipe()
        widen(output)
        with self._start(["cat", path.decode()], {1: output_in}) as child:
            self._relay(port, output)
            child.wait()
        os.close(output)

    def program(self, port, source):
        os.write(self._program.results, source)
        self._relay(port, self._program.calls)
        os.waitpid(self._program.pid, 0)

    def _start(self, argv, fds):
        child = Child(self._sandbox, self._owner, (argv, self._environment, False), self._workspace, fds, False)
        close_all(fds.values())
        return child

    def _relay(self, port, fd):
        while True:
            ready = select.select([0, fd] if port.queued < HIGH_WATER else [0], [], [])[0]
            if 0 in ready:
                self._receive()
                while port.inbox:
                    self._program.answer(self._link.read(port))
            if fd in ready:
                data = os.read(fd, CHUNK)
                if not data:
                    return
                self._link.write(port, data)
            self._send()

    def _receive(self):
        for frame in self._decoder.feed(os.read(0, CHUNK) or sys.exit()):
            self._link.receive(frame)
        if self._link.backlogged:
            self._send()

    def _send(self):
        unsent = collections.deque(self._link.output())
        write_ready(1, unsent, lend_frame)
        while unsent:
            time.sleep(REST_S)
            write_ready(1, unsent, lend_frame)


def main(marker, settings):
    widen(1)
    os.set_blocking(1, False)
    helper = Helper(marker, settings)
    helper.login.start()
    os.chdir(helper.workspace)
    try:
        Server(marker, helper).serve()
    finally:
        helper.close()
