import shlex
import socketserver
import textwrap
import threading
from contextlib import contextmanager, suppress

KEY = "sk-live/4f9c+2b7e1d8a6035"


class Commands:
    def __init__(self, runtime):
        self.runtime = runtime

    async def outcome(self, command, user=None):
        return await self.runtime.executor.execute("tool.run", {"args": [command]}, user)

    async def output(self, command):
        return (await self.outcome(command)).unwrap().output

    async def error(self, command):
        return (await self.outcome(command)).unwrap_err()


def python(source):
    return f"python -c {shlex.quote(textwrap.dedent(source))}"


@contextmanager
def tcp_server(serve):
    """Calls `serve` with each connection, in a thread. Gives the port."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError):
                serve(self.request)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def read_head(connection):
    head = b""
    while not head.endswith(b"\r\n\r\n") and (byte := connection.recv(1)):
        head += byte
    return head
