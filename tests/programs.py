"""Real servers from outside Python, each on a free loopback port."""

import socket
import subprocess
import tempfile
import time

TIMEOUT = 30


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def start(command, port, **options):
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, **options)
    deadline = time.monotonic() + TIMEOUT
    while process.poll() is None and time.monotonic() < deadline:
        try:
            socket.create_connection(("127.0.0.1", port)).close()
            return process
        except OSError:
            time.sleep(0.01)
    process.kill()
    raise RuntimeError(f"{command[0]} did not start")


class RedisServer:
    """A context manager. `stop` and `start` make it go away and come back empty."""

    def __init__(self, *arguments):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self._arguments = arguments
        self._folder = tempfile.TemporaryDirectory()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self._folder.cleanup()

    def start(self):
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.process = start([*command, *self._arguments], self.port, cwd=self._folder.name)

    def stop(self):
        self.process.kill()
        self.process.wait()
