"""An engine for a URL as people have it: from their host, or from the rest of their app."""

import re
import sqlite3
from math import ceil
from typing import Any

from sqlalchemy import URL, Engine, create_engine, event, make_url
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine
from sqlalchemy.pool import StaticPool

from .._base.extras import needs_extra

CONNECTIONS = 10
"""To PostgreSQL, for each worker."""

# Hints to other clients, which say nothing of the connection. libpq refuses what it does not know.
_FOR_OTHER_CLIENTS = (
    *("pgbouncer", "connection_limit", "pool_timeout", "supa"),
    *("prepared_statement_cache_size", "statement_cache_size"),
)
_SSL_MODES = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"]
_SEVERAL_HOSTS = re.compile(r"(postgres[\w+]*://(?:[^/?]*@)?)([^/?@]*,[^/?@]*)(?=[/?]|$)")


def parsed(text: str) -> URL:
    if several := _SEVERAL_HOSTS.match(text):  # SQLAlchemy takes these only in the query.
        hosts = [("host", host) for host in several[2].split(",")]
        url = make_url(several[1] + text[several.end() :]).update_query_pairs(hosts)
    else:
        url = make_url(text)
    if url.get_backend_name() == "postgres":
        url = url.set(drivername="postgresql")
    check_kind(url.get_backend_name())
    return url


def check_kind(name: str) -> None:
    if name not in ("sqlite", "postgresql"):
        raise ValueError(f"SqlHistory works on SQLite and PostgreSQL, not on {name}")


def is_in_memory(url: URL) -> bool:
    return (
        url.database in (None, "", ":memory:", "file::memory:") or url.query.get("mode") == "memory"
    )


def sqlite_engine(url: URL, timeout: float) -> Engine:
    """One connection, for one thread. A whole transaction then costs one trip to that thread."""
    engine = create_engine(
        url.set(drivername="sqlite"),
        poolclass=StaticPool,
        connect_args={"timeout": timeout, "check_same_thread": False},
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def overwrite_what_is_deleted(connection: sqlite3.Connection, _: object) -> None:
        connection.execute("PRAGMA secure_delete = ON")

    return engine


def postgres_engine(url: URL, timeout: float) -> AsyncEngine:
    """psycopg hands each option to libpq, so a URL means what it means to `psql`."""
    query = {name: value for name, value in url.query.items() if name not in _FOR_OTHER_CLIENTS}
    if "ssl" in query:  # That is asyncpg's and JDBC's name for it.
        mode = str(query.pop("ssl"))
        modes = [
            {"true": "require", "false": "disable"}.get(mode.lower(), mode),
            *url.normalized_query.get("sslmode", ()),
        ]
        query["sslmode"] = max(modes, key=_strictness)
    if query.get("schema") == "public":  # Prisma adds it, and it is the default.
        del query["schema"]
    query.setdefault("connect_timeout", str(ceil(timeout)))
    # Behind a pooler in transaction mode, a prepared statement would be on another connection.
    options: dict[str, Any] = {"prepare_threshold": None}
    with needs_extra("postgres"):
        return create_async_engine(
            url.set(drivername="postgresql+psycopg", query=query),
            connect_args=options,
            pool_size=CONNECTIONS,
            hide_parameters=True,
        )


def _strictness(mode: str) -> int:
    """An unknown mode wins, so that libpq refuses it."""
    return _SSL_MODES.index(mode) if mode in _SSL_MODES else len(_SSL_MODES)
