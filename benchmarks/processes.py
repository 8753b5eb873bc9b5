"""The servers that the benchmarks start, and what they have used."""

import http.client
import json
import os
import resource
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.programs import TIMEOUT, free_port, sql, start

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

    def get(self, path: str) -> Any:
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, TIMEOUT)) as connection:
            connection.request("GET", path)
            return json.load(connection.getresponse())

    def cpu_seconds(self) -> float:
        return self.get("/cpu")

    def resident_bytes(self) -> int:
        if (statm := Path(f"/proc/{self.pid}/statm")).exists():
            return int(statm.read_text().split()[1]) * resource.getpagesize()
        return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(self.pid)])) * 1024


def postgres_cpu_seconds(url: str) -> float:
    """Of all the server's processes, and those that have ended. It is 0 where there is no /proc."""
    parent = "split_part(pg_read_file('postmaster.pid'), E'\\n', 1)::int"
    ticks = 0
    for (pid,) in sql(url, f"SELECT pid FROM pg_stat_activity UNION SELECT {parent}"):
        with suppress(OSError):
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            ticks += sum(map(int, fields[11:15]))  # User and system time, and its children's.
    return ticks / os.sysconf("SC_CLK_TCK")


@contextmanager
def uvicorn(factory: str, *arguments: str) -> Iterator[Server]:
    """One worker, serving what `factory(*arguments)` of `apps.py` returns."""
    port = free_port()
    command = [sys.executable, "-m", "benchmarks.apps", factory, *arguments, str(port)]
    process = start(command, port, **child_options())
    try:
        yield Server(port, process.pid)
    finally:
        process.kill()
        process.wait()
