"""A TCP relay before a test's own server. Offline mode would leave an open stream running."""

import socket
import socketserver
import threading
from contextlib import suppress
from urllib.parse import urlsplit


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), None)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self._port, self._open, self._lock = None, [], threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def connect(self, url):
        self._port = urlsplit(url).port

    def cut(self):
        """Closes each connection, and every new one until `connect`."""
        with self._lock:
            self._port = None
            while self._open:
                _close(self._open.pop())

    def finish_request(self, client, address):
        with self._lock:
            if self._port is None:
                return
            try:
                server = socket.create_connection(("127.0.0.1", self._port))
            except OSError:
                return
            self._open.append(client)
        with server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            replies = threading.Thread(target=_copy, args=(server, client), daemon=True)
            replies.start()
            _copy(client, server)
            replies.join()

    def server_close(self):
        self.shutdown()
        self.cut()
        super().server_close()


def _copy(source, target):
    with suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
    _close(target)


def _close(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
