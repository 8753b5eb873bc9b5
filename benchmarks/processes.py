"""The servers that the benchmarks start, and what they have used."""

import http.client
import json
import os
import resource
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.programs import TIMEOUT, free_port, start

ROOT = Path(__file__).parent.parent
_OPEN_FILES = 4096


def child_options(**variables: str) -> dict[str, Any]:
    """Bytecode is cached, as it is in a deployment."""
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    return {"cwd": ROOT, "env": env | variables}


def allow_many_sockets() -> None:
    """For this process, and those that it starts from now on."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:
        resource.setrlimit(resource.RLIMIT_NOFILE, (_OPEN_FILES, hard))


@dataclass(frozen=True)
class Server:
    port: int
    pid: int

    def cpu_seconds(self) -> float:
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, TIMEOUT)) as connection:
            connection.request("GET", "/cpu")
            return json.load(connection.getresponse())

    def resident_bytes(self) -> int:
        if (statm := Path(f"/proc/{self.pid}/statm")).exists():
            return int(statm.read_text().split()[1]) * resource.getpagesize()
        return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(self.pid)])) * 1024


@contextmanager
def uvicorn(factory: str, argument: str) -> Iterator[Server]:
    """One worker, serving what `factory(argument)` of `apps.py` returns."""
    port = free_port()
    command = [sys.executable, "-m", "benchmarks.apps", factory, argument, str(port)]
    process = start(command, port, **child_options())
    try:
        yield Server(port, process.pid)
    finally:
        process.kill()
        process.wait()
