"""Real uvicorn servers on free loopback ports."""

import http.client
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import uvicorn

ROOT = Path(__file__).parent.parent
TIMEOUT = 30
GRACE = 2


class ServerProcess(NamedTuple):
    url: str
    process: subprocess.Popen


@contextmanager
def serve(app, **config) -> Iterator[str]:
    """Serve an ASGI app from a thread, and give its base URL. `config` is uvicorn's."""
    defaults = {"log_config": None, "timeout_graceful_shutdown": GRACE}
    server = uvicorn.Server(uvicorn.Config(app, **defaults | config))
    with _listener() as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            deadline = time.monotonic() + TIMEOUT
            while not server.started:
                if not thread.is_alive() or time.monotonic() > deadline:
                    raise RuntimeError("uvicorn did not start")
                time.sleep(0.005)
            yield _url(listener)
        finally:
            server.should_exit = True
            thread.join(TIMEOUT)
    if thread.is_alive():
        raise RuntimeError("uvicorn did not stop")


@contextmanager
def serve_process(app: str, *arguments: str, env=None, cwd=ROOT) -> Iterator[ServerProcess]:
    """Serve `module:attribute` from a process of its own. `arguments` are uvicorn's.

    To see that it is up, this sends the app one `OPTIONS /`.
    """
    with _listener() as listener:
        url, address, descriptor = _url(listener), listener.getsockname(), listener.fileno()
        options = [f"--fd={descriptor}", f"--timeout-graceful-shutdown={GRACE}"]
        process = subprocess.Popen(
            [sys.executable, "-m", "uvicorn", app, *options, "--log-level=warning", *arguments],
            pass_fds=[descriptor],
            env=os.environ | (env or {}),
            cwd=cwd,
        )
    try:
        _await_answer(address)
        yield ServerProcess(url, process)
    finally:
        process.terminate()
        try:
            process.wait(TIMEOUT)
        finally:
            process.kill()


def _listener():
    # Handing over an open socket leaves no moment in which another test could take the port.
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _url(listener):
    return f"http://127.0.0.1:{listener.getsockname()[1]}"


def _await_answer(address):
    connection = http.client.HTTPConnection(*address, timeout=TIMEOUT)
    try:
        connection.request("OPTIONS", "/")
        connection.getresponse()
    except OSError as error:
        raise RuntimeError("uvicorn did not start") from error
    finally:
        connection.close()
