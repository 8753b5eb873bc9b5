"""A store for many processes, on Redis Streams.

In format 1, a chat's keys begin `<prefix>:v1:{<SHA-256 of the chat id>}:`, so that a
chat lives in one cluster slot, and each expires:

    lease        a hash: `run`, and `stop` once someone has asked
    log:<run>    a stream: entry `0-<n>` holds the nth chunk of SSE bytes, in the field `sse`
    mark:<hash>  a string: the level of the mark with that SHA-256
    raised:<id>  a string: what a mark's level was before this command, in case it is sent again
    entry:<hash> a string: the entry with that SHA-256, as its revision, a space and its base64
    keys         a sorted set: the chat's logs, each scored by when it was begun

A paused run is a string in base64 at `<prefix>:v1:paused:{<SHA-256 of its key>}`. Changes to a log,
and each Stop, are published on the chat's channels `log` and `stop`.
"""

import hashlib
import math
import secrets
from base64 import b64decode, b64encode
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from .._approvals.keepers import Entry
from .._base.extras import needs_extra
from .._base.limits import DEFAULT_APPROVAL_TTL, check_positive
from ._listeners import Wake
from ._store import PAGE_BYTES, PAGE_CHUNKS, Lease, Listening, Page, Topic

if TYPE_CHECKING:
    from redis.asyncio import Redis, RedisCluster

_BEGIN = """
local holder = redis.call('HGET', KEYS[1], 'run')
if holder then return holder == ARGV[1] and 1 or 0 end
redis.call('HSET', KEYS[1], 'run', ARGV[1])
for _, log in ipairs(redis.call('ZRANGE', KEYS[2], 0, 7)) do
  if redis.call('EXISTS', log) == 0 then redis.call('ZREM', KEYS[2], log) end
end
redis.call('ZADD', KEYS[2], redis.call('TIME')[1], KEYS[3])
redis.call('PEXPIRE', KEYS[2], ARGV[2] + ARGV[3])
return redis.call('PEXPIRE', KEYS[1], ARGV[2])
"""
# XADD would quietly begin an evicted log again, without its head or an expiry.
_APPEND = """
local lease = redis.call('HMGET', KEYS[1], 'run', 'stop')
if lease[1] ~= ARGV[1] then return 'lost' end
local index, length = tonumber(ARGV[2]), redis.call('XLEN', KEYS[2])
if index > length then redis.call('DEL', KEYS[1]) return 'lost' end
if ARGV[3] ~= '' and index == length then
  redis.call('XADD', KEYS[2], '0-' .. (index + 1), 'sse', ARGV[3])
end
if ARGV[3] ~= '' or ARGV[4] == '0' then redis.pcall('PUBLISH', ARGV[6], '') end
redis.call('PEXPIRE', KEYS[1], ARGV[4])
redis.call('PEXPIRE', KEYS[2], ARGV[4] + ARGV[5])
redis.call('PEXPIRE', KEYS[3], ARGV[4] + ARGV[5])
return lease[2] and 'stopping' or 'held'
"""
_READ = f"""
local page, size, more = {{0}}, 0, true
while more and #page <= {PAGE_CHUNKS} and size < {PAGE_BYTES} do
  local entries = redis.call('XRANGE', KEYS[2], '0-' .. (ARGV[2] + #page), '+', 'COUNT', 4)
  for _, entry in ipairs(entries) do
    page[#page + 1] = entry[2][2]
    size = size + #entry[2][2]
  end
  more = #entries == 4
end
if more or redis.call('HGET', KEYS[1], 'run') == ARGV[1] then page[1] = 1 end
return page
"""
_STOP = """
local run = redis.call('HGET', KEYS[1], 'run')
if run then
  redis.call('HSET', KEYS[1], 'stop', 1)
  redis.pcall('PUBLISH', ARGV[1], '')
end
return run
"""
_MARK = """
local repeated = redis.call('GET', KEYS[2])
if repeated then return repeated end
local before = tonumber(redis.call('GET', KEYS[1]) or 0)
if tonumber(ARGV[1]) > before then
  redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
  redis.call('SET', KEYS[2], before, 'PX', math.min(ARGV[2], ARGV[3]))
end
return before
"""
_SAVE = """
local stored = redis.call('GET', KEYS[1])
local revision = stored and string.match(stored, '^%S*') or ''
if revision ~= ARGV[1] and revision ~= ARGV[2] then return 0 end
redis.call('SET', KEYS[1], ARGV[2] .. ' ' .. ARGV[3], 'PX', ARGV[4])
return 1
"""
# The run moves to a key of the taker's own, where a repeated command finds it again.
_TAKE = """
if redis.call('EXISTS', KEYS[1]) == 1 then
  redis.call('RENAME', KEYS[1], KEYS[2])
  redis.call('PEXPIRE', KEYS[2], ARGV[1])
end
return redis.call('GET', KEYS[2])
"""


class RedisStore:
    """A store that workers share. It needs asyncio and the extra `redis`.

    It takes a URL, or a client from `redis.asyncio`. A log is kept for `retention` seconds after
    its run. A reply may take `timeout` seconds. A run waits in `paused` for `approval_ttl` seconds.
    """

    shared = True

    def __init__(
        self,
        url_or_client: "str | Redis | RedisCluster",
        *,
        prefix: str = "agentstream",
        lease: float = 15.0,
        retention: float = 300.0,
        timeout: float = 5.0,
        approval_ttl: float = DEFAULT_APPROVAL_TTL,
    ) -> None:
        with needs_extra("redis"):
            from ._pipeline import Client, Pipeline
            from ._subscriber import Subscriber

        check_positive(
            finite=True,
            lease=lease,
            retention=retention,
            timeout=timeout,
            approval_ttl=approval_ttl,
        )
        self.lease = lease
        self._prefix = prefix
        self._retention = retention
        self._client = Client(url_or_client, timeout)
        self._pipeline = Pipeline(self._client, most_at_once=1000)
        # Pages are large, so they go by a connection of their own, and hold no run up.
        self._page_pipeline = self._pipeline
        if not self._client.has_one_connection:
            self._page_pipeline = Pipeline(self._client, most_at_once=64)
        self._subscriber = Subscriber(self._client)
        self._repeat_window = _ms(2 * timeout)
        self.paused = RedisPausedRuns(self, approval_ttl)
        """For the `paused=` option of a framework's source, outside `ChatApp`."""

    async def begin(self, chat_id: str, run_id: str) -> bool:
        keys, periods = ["lease", "keys", f"log:{run_id}"], (_ms(self.lease), _ms(self._retention))
        return bool(await self._eval(_BEGIN, chat_id, keys, run_id, *periods))

    async def append(
        self, chat_id: str, run_id: str, index: int, chunk: bytes, *, last: bool = False
    ) -> Lease:
        periods = 0 if last else _ms(self.lease), _ms(self._retention)
        *keys, channel = self._keys(chat_id, ["lease", f"log:{run_id}", "keys", "log"])
        arguments = run_id, index, chunk, *periods, channel
        return cast(Lease, _text(await self._pipeline.send("EVAL", _APPEND, 3, *keys, *arguments)))

    async def running(self, chat_id: str) -> str | None:
        return _text(await self._pipeline.send("HGET", *self._keys(chat_id, ["lease"]), "run"))

    async def read(self, chat_id: str, run_id: str, index: int) -> Page:
        # Readers that ask for one page before its command has gone out share the reply.
        command = "EVAL", _READ, 2, *self._keys(chat_id, ["lease", f"log:{run_id}"]), run_id, index
        more, *chunks = await self._page_pipeline.send_shared(*command)
        return Page([c.encode() if isinstance(c, str) else c for c in chunks], bool(more))

    async def stop(self, chat_id: str) -> str | None:
        return _text(await self._eval(_STOP, chat_id, ["lease"], *self._keys(chat_id, ["stop"])))

    async def mark(self, chat_id: str, name: str, level: int, ttl: float) -> int:
        keys = [f"mark:{_hash(name)}", f"raised:{secrets.token_hex(8)}"]
        return int(await self._eval(_MARK, chat_id, keys, level, _ms(ttl), self._repeat_window))

    async def load(self, chat_id: str, name: str) -> Entry | None:
        stored = await self._pipeline.send("GET", *self._keys(chat_id, [f"entry:{_hash(name)}"]))
        revision, _, data = (_text(stored) or "").rpartition(" ")
        return None if stored is None else Entry(revision, b64decode(data))

    async def save(
        self, chat_id: str, name: str, entry: Entry, expected: str | None, ttl: float
    ) -> bool:
        arguments = expected or "", entry.revision, b64encode(entry.data), _ms(ttl)
        return bool(await self._eval(_SAVE, chat_id, [f"entry:{_hash(name)}"], *arguments))

    async def aclose(self) -> None:
        """Close the connections that it made. A client of your own stays open."""
        await self._subscriber.aclose()
        await self._client.aclose()

    def listen(self, chat_id: str, topic: Topic, wake: Wake) -> Listening:
        return self._subscriber.listening(self._keys(chat_id, [topic])[0], wake)

    async def forget(self, chat_id: str) -> None:
        index, lease = self._keys(chat_id, ["keys", "lease"])
        await self._pipeline.send(
            "DEL", *await self._pipeline.send("ZRANGE", index, 0, -1), index, lease
        )

    async def _eval(self, script: str, chat_id: str, keys: list[str], *arguments: Any) -> Any:
        full_keys = self._keys(chat_id, keys)
        return await self._pipeline.send("EVAL", script, len(keys), *full_keys, *arguments)

    def _keys(self, chat_id: str, names: list[str]) -> list[str]:
        head = f"{self._prefix}:v1:{{{_hash(chat_id)}}}:"
        return [head + name for name in names]


@dataclass(frozen=True, slots=True)
class RedisPausedRuns:
    _store: RedisStore
    _ttl: float

    async def put(self, key: str, run: bytes, /) -> None:
        await self._store._pipeline.send(
            "SET", self._key(key), b64encode(run), "PX", _ms(self._ttl)
        )

    async def take(self, key: str, /) -> bytes | None:
        keys = self._key(key), f"{self._key(key)}:{secrets.token_hex(8)}"
        run = await self._store._pipeline.send("EVAL", _TAKE, 2, *keys, self._store._repeat_window)
        return None if run is None else b64decode(run)

    def _key(self, key: str) -> str:
        return f"{self._store._prefix}:v1:paused:{{{_hash(key)}}}"


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def _ms(seconds: float) -> int:
    return math.ceil(seconds * 1000)


def _text(reply: bytes | str | None) -> str | None:
    """A client gives one or the other, by its `decode_responses`."""
    return reply.decode() if isinstance(reply, bytes) else reply
