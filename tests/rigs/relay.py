"""A network link on loopback that counts bytes, and can be slow, cut or silent."""

import queue
import socket
import threading
import time
from contextlib import suppress


class Relay:
    def __init__(self, port, round_trip=0.0):
        self.round_trip = round_trip
        self.sent = self.received = self.connections = 0
        self.cut_after = None  # bytes towards the server
        self._server = socket.create_server(("127.0.0.1", 0))
        self.port = self._server.getsockname()[1]
        self._sockets, self._silent = [], set()
        _start(self._accept, port)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._sockets.append(self._server)
        self.cut()

    def cut(self):
        """Both ends see the present connections close."""
        while self._sockets:
            with suppress(OSError, IndexError), self._sockets.pop() as each:
                each.shutdown(socket.SHUT_RDWR)

    def go_silent(self):
        """As when a cable is pulled: neither end of the present connections is told."""
        self._silent.update(self._sockets)

    def _accept(self, port):
        with suppress(OSError):
            while True:
                client = self._server.accept()[0]
                server = socket.create_connection(("127.0.0.1", port))
                self._sockets += [client, server]
                self.connections += 1
                for source, destination in ((client, server), (server, client)):
                    source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    under_way = queue.SimpleQueue()
                    _start(self._read, source, under_way, source is client)
                    _start(self._write, destination, under_way)

    def _read(self, source, under_way, upward):
        with suppress(OSError):
            while block := source.recv(1 << 18):
                if upward:
                    self.sent += len(block)
                else:
                    self.received += len(block)
                if self.cut_after and self.sent > self.cut_after:
                    self.cut_after = None
                    self.cut()
                under_way.put((time.monotonic() + self.round_trip / 2, block))
        under_way.put((time.monotonic() + self.round_trip / 2, b""))

    def _write(self, destination, under_way):
        with suppress(OSError):
            while True:
                due, block = under_way.get()
                time.sleep(max(0, due - time.monotonic()))
                if destination in self._silent:
                    return
                if not block:
                    destination.shutdown(socket.SHUT_WR)
                    return
                destination.sendall(block)


def _start(work, *arguments):
    threading.Thread(target=work, args=arguments, daemon=True).start()
