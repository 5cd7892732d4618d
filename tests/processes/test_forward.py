import asyncio
import os
from contextlib import asynccontextmanager

import pytest

from tests.support.commands import read_until, spec

# Answers only after the end of its input, which needs a half-close to get through.
SERVER = """
import socketserver
class Reverse(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(self.rfile.read()[::-1])
socketserver.TCPServer.request_queue_size = 64
server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Reverse)
print(server.server_address[1], flush=True)
server.serve_forever()
"""


@asynccontextmanager
async def reversing_server(backend):
    async with backend.subprocess.spawn(spec("", argv=["/usr/bin/python3", "-c", SERVER])) as server:
        yield server, int(await read_until(server.stdout, b"\n"))


async def exchange(forwarded, data):
    reader, writer = await asyncio.open_connection(forwarded.host, forwarded.port)
    try:
        writer.write(data)
        writer.write_eof()
        return await reader.read()
    finally:
        writer.close()


@pytest.mark.smoke
async def test_connections_are_relayed_until_the_block_ends(backend):
    async with reversing_server(backend) as (_, port):
        async with backend.forward_port(port) as forwarded:
            assert forwarded.host == "127.0.0.1"
            messages = [os.urandom(6_000_000), *(b"message %d" % n for n in range(20))]
            replies = await asyncio.gather(*(exchange(forwarded, message) for message in messages))
            assert replies == [message[::-1] for message in messages]
            reader, writer = await asyncio.open_connection(forwarded.host, forwarded.port)
            await exchange(forwarded, b"by now the idle one has been accepted")
        assert await reader.read() == b""
        writer.close()
        with pytest.raises(ConnectionRefusedError):
            await exchange(forwarded, b"")


async def test_a_server_in_a_sandbox_without_network_is_reached_and_its_absence_is_logged(connect, caplog):
    backend = await connect(sandbox={"network": False, "backend": "bubblewrap"})
    async with reversing_server(backend) as (server, port), backend.forward_port(port) as forwarded:
        assert await exchange(forwarded, b"abc") == b"cba"
        await server.terminate()
        assert await exchange(forwarded, b"") == b""
    assert f"nothing answers on port {port}" in caplog.text
