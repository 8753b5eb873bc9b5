"""Real servers from outside Python, each on a free loopback port."""

import glob
import itertools
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import redis
from sqlalchemy import NullPool, create_engine, text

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

    def expire_leases(self):
        """Spares a test the wait for a dead worker's lease.

        A short lease would not do: on a busy machine, a living worker loses that too.
        """
        with redis.from_url(self.url) as client:
            for key in client.scan_iter("*:lease"):
                client.pexpire(key, 1)


class PostgresServer:
    """A context manager. `new_database` gives the URL of an empty one."""

    def __init__(self):
        self.port = free_port()
        self._folder = tempfile.TemporaryDirectory()
        self._count = itertools.count()
        initdb = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"))
        self._programs = Path(initdb).resolve().parent
        # It refuses to run as root.
        self._options = {"cwd": self._folder.name, "user": "nobody" if os.geteuid() == 0 else None}

    def __enter__(self):
        if self._options["user"]:
            shutil.chown(self._folder.name, self._options["user"])
        self._run("initdb", "-D", "data", "-U", "test", "-A", "trust", "-E", "UTF8", "--no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self._folder.cleanup()

    def start(self):
        settings = f"-h 127.0.0.1 -p {self.port} -k '' -c fsync=off"
        self._run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", settings)

    def stop(self):
        self._run("pg_ctl", "stop", "-D", "data", "-m", "immediate")

    def new_database(self):
        name = f"chats{next(self._count)}"
        self._run("createdb", "-h", "127.0.0.1", "-p", str(self.port), "-U", "test", name)
        return f"postgresql://test@127.0.0.1:{self.port}/{name}"

    def _run(self, program, *arguments):
        command = [self._programs / program, *arguments]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **self._options)


@contextmanager
def pgbouncer(url):
    """The URL of that database, behind a pooler in transaction mode."""
    server, _, name = url.rpartition("/")
    port, user = free_port(), "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        Path(folder, "pool.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={server.rpartition(':')[2]} user=test\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 2\n"
        )
        program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
        process = start([program, "-q", "pool.ini"], port, cwd=folder, user=user)
        try:
            yield f"postgresql://test@127.0.0.1:{port}/{name}"
        finally:
            process.kill(), process.wait()


def connected(url):
    """A transaction, on SQLite or PostgreSQL."""
    url = url.replace("postgresql:", "postgresql+psycopg:")
    return create_engine(url, poolclass=NullPool).begin()


def sql(url, statement):
    with connected(url) as db:
        result = db.execute(text(statement))
        return [tuple(row) for row in result] if result.returns_rows else None
