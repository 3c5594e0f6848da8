"""The bytes that a small proposal leaves in each kind of store, with its indexes and audit entries."""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from harness import Bench, table
from installation import Installation, refund
from postgres import Postgres
from throughput import CLIENTS

PROPOSALS = 10_000
MOST_TURNS = 120


def sqlite_bytes(site: Installation) -> int:
    """The size that the file has once its write-ahead log is copied into it."""
    with closing(sqlite3.connect(f"{(site.folder / 'state/actiond.db').as_uri()}?mode=ro", uri=True)) as store:
        return int(
            store.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0]
        )


def postgres_bytes(postgres: Postgres, database: str) -> int:
    return int(postgres.sql("SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables", database))


def fill(bench: Bench, site: Installation) -> int:
    """Returns how many proposals the store has, once the gate has stopped."""
    gate = site.serve()
    for _ in range(1 if bench.quick else MOST_TURNS):
        if others := bench.drive(site.target(gate, refund()), CLIENTS, 1, may_stall=bench.quick).others:
            sys.exit(f"{others} proposals did not succeed")
        if (stored := site.count_proposals(gate)) >= PROPOSALS:
            break
    gate.process.stop()
    # On PostgreSQL this also seals the last entries into the chain.
    site.run("audit", "verify")
    return stored


def bytes_for_each(bench: Bench, postgres: Postgres, binary: Path, name: str) -> list[float]:
    """What an empty store takes is left out."""
    site = Installation(bench, f"{name}_sqlite", binary=binary)
    site.serve().process.stop()
    empty = sqlite_bytes(site)
    stored = fill(bench, site)
    in_sqlite = (sqlite_bytes(site) - empty) / stored

    site = Installation(bench, name, store=postgres.new_store(name), binary=binary)
    site.serve().process.stop()
    empty = postgres_bytes(postgres, name)
    stored = fill(bench, site)
    as_written = (postgres_bytes(postgres, name) - empty) / stored
    postgres.sql("VACUUM FULL", name)
    return [in_sqlite, as_written, (postgres_bytes(postgres, name) - empty) / stored]


def measure(bench: Bench) -> None:
    postgres = Postgres(bench)
    # Whether it happened to run during so short a load would change the figure.
    postgres.sql("ALTER SYSTEM SET autovacuum = off")
    postgres.sql("SELECT pg_reload_conf()")
    rows = []
    for number, (name, binary) in enumerate(bench.builds().items()):
        rows.append([name, *(f"{size:,.0f}" for size in bytes_for_each(bench, postgres, binary, f"build{number}"))])
    table(["Bytes for each proposal", "SQLite", "PostgreSQL, never vacuumed", "After `VACUUM FULL`"], rows)
