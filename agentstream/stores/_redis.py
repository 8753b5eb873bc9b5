"""A store for many processes, on Redis Streams.

Format 1 has three kinds of key. Each begins `<prefix>:v1:{<SHA-256 of the chat id>}:`, so that a
chat lives in one cluster slot, and each expires:

    lease        a hash: `run`, and `stop` once someone has asked
    log:<run>    a stream: entry `0-<n>` holds the nth chunk of SSE bytes, in the field `sse`
    mark:<hash>  a string: the level of the mark with that SHA-256
"""

import hashlib
import math
from typing import TYPE_CHECKING, Any, cast

from .._base.extras import needs_extra
from .._base.limits import check_positive
from ._store import PAGE_BYTES, PAGE_CHUNKS, Lease, Page

if TYPE_CHECKING:
    from redis.asyncio import Redis, RedisCluster

_BEGIN = """
local holder = redis.call('HGET', KEYS[1], 'run')
if holder then return holder == ARGV[1] and 1 or 0 end
redis.call('HSET', KEYS[1], 'run', ARGV[1])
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
redis.call('PEXPIRE', KEYS[1], ARGV[4])
redis.call('PEXPIRE', KEYS[2], ARGV[4] + ARGV[5])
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
if run then redis.call('HSET', KEYS[1], 'stop', 1) end
return run
"""
_MARK = """
local before = tonumber(redis.call('GET', KEYS[1]) or 0)
if tonumber(ARGV[1]) > before then redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2]) end
return before
"""


class RedisStore:
    """Takes a URL, or a client from `redis.asyncio`. It needs asyncio and the extra `redis`.

    A log is kept for `retention` seconds after its run. A reply may take `timeout` seconds.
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
    ) -> None:
        with needs_extra("redis"):
            from ._pipeline import Pipeline

        check_positive(finite=True, lease=lease, retention=retention, timeout=timeout)
        self.lease = lease
        self._prefix = prefix
        self._retention = retention
        self._pipeline = Pipeline(url_or_client, timeout)

    async def begin(self, chat_id: str, run_id: str) -> bool:
        return bool(await self._eval(_BEGIN, chat_id, ["lease"], run_id, _ms(self.lease)))

    async def append(
        self, chat_id: str, run_id: str, index: int, chunk: bytes, *, last: bool = False
    ) -> Lease:
        periods = 0 if last else _ms(self.lease), _ms(self._retention)
        keys = ["lease", f"log:{run_id}"]
        reply = await self._eval(_APPEND, chat_id, keys, run_id, index, chunk, *periods)
        return cast(Lease, _text(reply))

    async def running(self, chat_id: str) -> str | None:
        return _text(await self._pipeline.send("HGET", *self._keys(chat_id, ["lease"]), "run"))

    async def read(self, chat_id: str, run_id: str, index: int) -> Page:
        more, *chunks = await self._eval(_READ, chat_id, ["lease", f"log:{run_id}"], run_id, index)
        return Page([c.encode() if isinstance(c, str) else c for c in chunks], bool(more))

    async def stop(self, chat_id: str) -> str | None:
        return _text(await self._eval(_STOP, chat_id, ["lease"]))

    async def mark(self, chat_id: str, name: str, level: int, ttl: float) -> int:
        return int(await self._eval(_MARK, chat_id, [f"mark:{_hash(name)}"], level, _ms(ttl)))

    async def aclose(self) -> None:
        """Close the connection that it made from a URL. A client of your own stays open."""
        await self._pipeline.aclose()

    async def _eval(self, script: str, chat_id: str, keys: list[str], *arguments: Any) -> Any:
        full_keys = self._keys(chat_id, keys)
        return await self._pipeline.send("EVAL", script, len(keys), *full_keys, *arguments)

    def _keys(self, chat_id: str, names: list[str]) -> list[str]:
        head = f"{self._prefix}:v1:{{{_hash(chat_id)}}}:"
        return [head + name for name in names]


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def _ms(seconds: float) -> int:
    return math.ceil(seconds * 1000)


def _text(reply: bytes | str | None) -> str | None:
    """A client gives one or the other, by its `decode_responses`."""
    return reply.decode() if isinstance(reply, bytes) else reply
