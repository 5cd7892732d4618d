"""The least that a host can do for each small job: a blocking loop, with no framing, policy, sandbox or resuming."""

import asyncio
import os
import sys


def waiting_program():
    """A fork that has asyncio loaded, and runs the one program that it is sent."""
    source, ours = os.pipe()
    if (pid := os.fork()) == 0:
        asyncio.new_event_loop()
        eval(os.read(source, 100))
        os._exit(0)
    os.close(source)
    return pid, ours


pid, program = waiting_program()
while request := os.read(0, 65536):
    if request == b"echo":
        actions = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
        os.waitpid(os.posix_spawn("/bin/echo", ["echo", "hi"], os.environ, file_actions=actions), 0)
        os.write(1, b"!")
    elif request == b"read":
        with open(sys.argv[1], "rb") as file:
            os.write(1, file.read())
    elif request == b"program":
        os.write(program, b"1")
        os.waitpid(pid, 0)
        os.write(1, b"!")
        os.close(program)
        pid, program = waiting_program()
    else:
        with open(sys.argv[1], "wb") as file:
            file.write(request)
        os.write(1, b"!")
