"""The least that a host can do for each job: one thread, with no framing, policy, sandbox or resuming.

A request is one read of stdin, and its first word names the job. Every answer ends with `END`.
"""

import ast
import asyncio
import collections
import fcntl
import json
import os
import select
import subprocess
from json.encoder import encode_basestring

CHUNK = 256 * 1024
END = b"\0the end"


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

    read = echo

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
            os.close(self.results)
            tools = Tools(calls, results)
            names = {"tools": tools, "asyncio": asyncio, "os": os}
            code = compile(os.read(results, CHUNK), "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            awaiting = eval(code, names)
            if awaiting:
                tools.loop.run_until_complete(awaiting)
            os.write(calls, json.dumps(names.get("result")).encode())
            os._exit(0)
        os.close(calls)
        os.close(results)

    def run(self, source):
        os.write(self.results, source)
        rest = b""
        while True:
            ready = select.select([0, self.calls], [], [])[0]
            if 0 in ready:
                *lines, rest = (rest + os.read(0, CHUNK)).split(b"\n")
                for line in lines:
                    os.write(self.results, read_tool(**json.loads(line)) if b"file_path" in line else line + b"\n")
            if self.calls in ready:
                data = os.read(self.calls, CHUNK)
                if not data:
                    os.waitpid(self.pid, 0)
                    return
                os.write(1, data)


def read_tool(file_path):
    """The `text` and `lines` that the tool promises."""
    with open(file_path, "rb", buffering=0) as file:
        text = file.read().decode()
    rows = [f'{{"number":{n},"text":{line}}}' for n, line in enumerate(map(encode_basestring, text.splitlines()), 1)]
    return f'{{"text":{encode_basestring(text)},"lines":[{",".join(rows)}]}}\n'.encode()


def relay(file):
    with file:
        for chunk in iter(lambda: os.read(file.fileno(), CHUNK), b""):
            os.write(1, chunk)


def serve():
    fcntl.fcntl(1, fcntl.F_SETPIPE_SZ, 4 * CHUNK)
    program = Program()
    while request := os.read(0, CHUNK):
        job, _, argument = request.partition(b" ")
        answer = b""
        if job == b"echo":
            actions = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
            os.waitpid(os.posix_spawn("/bin/echo", ["echo", "hi"], os.environ, file_actions=actions), 0)
        elif job == b"read":
            with open(argument, "rb") as file:
                answer = file.read()
        elif job == b"write":
            with open("small", "wb") as file:
                file.write(argument)
        elif job == b"download":
            relay(open(argument, "rb"))  # noqa: SIM115
        elif job == b"stdout":
            with subprocess.Popen(["cat", argument], stdout=subprocess.PIPE, pipesize=4 * CHUNK) as cat:
                relay(cat.stdout)
        elif job == b"program":
            program.run(argument)
        os.write(1, answer + END)
        if job == b"program":
            os.close(program.calls)
            os.close(program.results)
            program = Program()


if __name__ == "__main__":
    serve()
