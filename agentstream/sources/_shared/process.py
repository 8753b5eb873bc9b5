"""A child process that cannot block on its pipes, and that ends with all its own children."""

import os
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Self

import anyio
import anyio.abc

from ..._base.log import log
from .environment import ENVIRONMENT_HINT, child_environment, without_keys_of
from .errors import runner_unavailable

Path = str | os.PathLike[str]
Command = Sequence[Path]

GRACE_SECONDS = 2.0
_LOOK_SECONDS = 0.25
_STDERR_BYTES_KEPT = 8192


def check_command(command: Command) -> None:
    if isinstance(command, str | bytes) or not isinstance(command, Sequence) or not command:
        raise TypeError("A command is a list of a program and its arguments. No shell reads it.")


class Process:
    def __init__(self, process: anyio.abc.Process, stderr: "_Tail", name: str) -> None:
        self._process = process
        self._stderr = stderr
        self._name = name

    @classmethod
    async def start(
        cls,
        command: Command,
        *,
        cwd: Path | None,
        env: Mapping[str, str] | None,
        input: bytes | None = None,
    ) -> Self:
        """It gets a plain environment and `env`. Without `input`, `write` to its stdin."""
        env = child_environment(env)
        # Threads tend these pipes: a generator that holds a process cannot hold a task group.
        stderr = _Tail(env)
        stdin = subprocess.PIPE if input is None else _pipe_from(input)
        try:
            with anyio.CancelScope(shield=True):
                process = await anyio.open_process(
                    [os.fspath(word) for word in command],
                    stdin=stdin,
                    stderr=stderr.pipe,
                    cwd=cwd,
                    env=env,
                    start_new_session=True,
                )
        except OSError as error:
            raise runner_unavailable(f"It could not be started: {error}") from None
        finally:
            os.close(stderr.pipe)
            if input is not None:
                os.close(stdin)
        return cls(process, stderr, os.fspath(command[0]))

    async def write(self, data: bytes) -> None:
        assert self._process.stdin is not None
        try:
            await self._process.stdin.send(data)
        except (anyio.BrokenResourceError, anyio.ClosedResourceError):
            raise ConnectionError("The process reads no more input") from None

    async def read(self) -> bytes:
        """More of its output, or nothing at the end."""
        assert self._process.stdout is not None
        while True:
            with anyio.move_on_after(_LOOK_SECONDS):
                return await anext(self._process.stdout, b"")
            if self._process.returncode is not None:
                self._signal(force=True)  # A child that it left behind holds the pipe open.
                with anyio.move_on_after(_LOOK_SECONDS):
                    return await anext(self._process.stdout, b"")
                return b""

    async def exit_status(self) -> int | None:
        """Close its input, and give it a moment to exit. None if it does not."""
        with anyio.move_on_after(GRACE_SECONDS):
            if self._process.stdin is not None:
                await self._process.stdin.aclose()
            while await self.read():
                pass
            await self._process.wait()
        return self._process.returncode

    async def close(self, *, patient: bool, failed: bool) -> None:
        """End its process group, and log what it last wrote to standard error.

        If `patient`, it first gets a moment to exit by itself.
        """
        with anyio.CancelScope(shield=True):
            try:
                if patient and await self.exit_status():
                    failed = True
                self._signal(force=False)
                await self.exit_status()
            finally:
                self._signal(force=True)
            await self._process.aclose()
            stderr = await self._stderr.text()
        # As a repr, so that its escapes and line breaks cannot forge the log.
        ending = f"{self._name} ended with status {self._process.returncode}. stderr: {stderr!r}"
        if failed:
            log.warning("%s. %s", ending, ENVIRONMENT_HINT)
        else:
            log.debug("%s", ending)

    def _signal(self, *, force: bool) -> None:
        with suppress(ProcessLookupError, PermissionError):
            if sys.platform == "win32":
                self._process.kill()
            else:
                os.killpg(self._process.pid, signal.SIGKILL if force else signal.SIGTERM)


class _Tail:
    """A pipe that is always drained, and the last of what came through it."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env
        source, self.pipe = os.pipe()
        self._kept = b""
        self._thread = threading.Thread(target=self._drain, args=(source,), daemon=True)
        self._thread.start()

    async def text(self) -> str:
        with anyio.move_on_after(_LOOK_SECONDS):
            while self._thread.is_alive():
                await anyio.sleep(0.005)
        text = self._kept.decode(errors="replace")
        if len(self._kept) == _STDERR_BYTES_KEPT:  # The end of a key no longer looks like one.
            text = re.sub(r"\A\S{1,500}", "…", text)
        return without_keys_of(self._env, text)

    def _drain(self, source: int) -> None:
        with open(source, "rb", buffering=0) as pipe:
            while chunk := pipe.read(65536):
                self._kept = (self._kept + chunk)[-_STDERR_BYTES_KEPT:]


def _pipe_from(data: bytes) -> int:
    source, sink = os.pipe()

    def fill() -> None:
        with suppress(OSError), open(sink, "wb") as pipe:  # It need not read all of it.
            pipe.write(data)

    threading.Thread(target=fill, daemon=True).start()
    return source
