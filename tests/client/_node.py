import asyncio
import inspect
import json
import subprocess
from base64 import b64encode
from collections.abc import AsyncIterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).parent


class ClientError(Exception):
    """The harness could not do what was asked. A refused stream is a `Result`, not this."""


class Node:
    """The process that runs main.mjs, which describes the protocol."""

    def __init__(self):
        if not (HERE / "node_modules").is_dir():
            raise ClientError("the AI SDK is not installed: run `make setup`")
        self.servers = {}
        self._process = subprocess.Popen(
            ["node", HERE / "main.mjs"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )

    def call(self, command, **options):
        given = {name: value for name, value in options.items() if value is not None}
        self._write({"command": command, **given})
        server_errors = []
        while "serve" in (reply := self._read()):
            try:
                served = self._serve(reply["serve"], reply["body"].encode())
            except BaseException as error:  # Node still needs an answer, or the next test hangs.
                server_errors.append(error)
                served = ""
            self._write({"served": served})
        if server_errors:
            raise server_errors[0]
        if "failure" in reply:
            raise ClientError(reply["failure"])
        return reply["result"]

    def close(self):
        self._process.communicate()

    def _serve(self, tab, body):
        response = self.servers[tab](body)
        if inspect.isawaitable(response) or isinstance(response, AsyncIterable):
            # The calling test may be async, and so already have a loop on this thread.
            with ThreadPoolExecutor(1) as thread:
                response = thread.submit(asyncio.run, _collect(response)).result()
        return None if response is None else b64encode(response).decode()

    def _write(self, message):
        self._process.stdin.write(json.dumps(message).encode() + b"\n")
        self._process.stdin.flush()

    def _read(self):
        line = self._process.stdout.readline()
        if not line:
            raise ClientError(f"Node exited with status {self._process.wait()}")
        return json.loads(line)


async def _collect(response):
    if inspect.isawaitable(response):
        response = await response
    if isinstance(response, AsyncIterable):
        return b"".join([chunk async for chunk in response])
    return response
