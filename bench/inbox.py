"""Times each page of the inbox over a long queue and a longer history.

A real gate makes a few proposals. They are copied inside its store, over a year and twenty agents,
since the API cannot make a proposal in the past. A gate on that store is then timed.
The copies' audit entries do not form a valid chain.
"""

import contextlib
import functools
import sqlite3
import statistics
import sys
import time
from pathlib import Path

from harness import Bench, Client, table
from installation import BUNDLED_REFUND, Installation, refund
from packing import Packing

AGENTS = 20
REQUESTS = 30
DAY_MS = 86_400_000
HOUR_MS = 3_600_000


def make_originals(site: Installation) -> tuple[list[str], str]:
    """Returns the ids of some ended proposals, and the id of a pending one."""
    token = [site.run("agent", "add", f"agent-{number}") for number in range(AGENTS)][0]
    gate, ids = site.serve(), []
    agent, approver = Client(gate.agent, token), Client(gate.review, site.approver_token)
    for amount, verb in [(2000, None), (3000, None), (7500, "approve"), (9000, "deny"), (9900, None)]:
        body = refund(BUNDLED_REFUND, "pi_original", amount) | {"reason": "The parcel arrived damaged."}
        proposal = agent.call("/v1/proposals", body)
        ids.append(proposal["proposal_id"])
        if verb:
            review = {"intent_hash": proposal["intent_hash"]} if verb == "approve" else {"note": "No receipt"}
            approver.call(f"/v1/proposals/{ids[-1]}/{verb}", review)
    for ended in ids[:-1]:
        agent.call(f"/v1/proposals/{ended}?wait=60")
    gate.process.stop()
    return ids[:-1], ids[-1]


def columns(store: sqlite3.Connection, name: str) -> list[str]:
    return [row[1] for row in store.execute(f"PRAGMA table_info({name})")]


def plan(store: sqlite3.Connection, originals: list[str], count: int, start: int, end: int) -> None:
    """Plans `count` copies, made evenly between two times. Their ids are UUIDv7s of those times."""

    def copy(number: int) -> tuple[str, str, int, str, str]:
        at = start + (end - start) * number // count
        uuid = f"{at >> 16:08x}-{at & 0xFFFF:04x}-7000-8000-{number:012x}"
        agent = f"agent-{number // len(originals) % AGENTS}"
        return uuid, originals[number % len(originals)], at, agent, f"pi_{number:08}"

    store.executemany("INSERT INTO copies VALUES (?, ?, ?, ?, ?)", map(copy, range(count)))


def renamed(record: str) -> str:
    """The SQL for an original's record with its copy's id and payment."""
    return f"replace(replace({record}, c.original, c.id), 'pi_original', c.payment)"


def copy_rows(store: sqlite3.Connection, name: str, key: str, **changed: str) -> None:
    """Adds a row for each copy `c` whose original has a row `o` in that table. `changed` gives SQL for columns."""
    changed |= {key: "c.id", "agent": "c.agent"}
    values = ", ".join(changed.get(column, f"o.{column}") for column in columns(store, name))
    store.execute(f"CREATE TEMP TABLE original AS SELECT * FROM {name} GROUP BY {key}")
    store.execute(f"INSERT INTO {name} SELECT {values} FROM copies c CROSS JOIN original o ON o.{key} = c.original")
    store.execute("DROP TABLE original")


def multiply(path: Path, ended: list[str], pending: str, ended_count: int, pending_count: int) -> None:
    with contextlib.closing(sqlite3.connect(path)) as store:
        store.executescript("""
            PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
            PRAGMA cache_size = -500000; PRAGMA temp_store = MEMORY;
            CREATE TEMP TABLE copies (id TEXT PRIMARY KEY, original TEXT, at INTEGER, agent TEXT, payment TEXT)
                WITHOUT ROWID;
        """)
        now = int(time.time() * 1000)
        plan(store, ended, ended_count, now - 365 * DAY_MS, now - 12 * HOUR_MS)
        plan(store, [pending], pending_count, now - 12 * HOUR_MS, now - HOUR_MS)
        packing = Packing()
        store.create_function("pack", 1, packing.pack)
        store.create_function("unpack", 1, functools.cache(packing.unpack))
        copy_rows(store, "proposals", "id", words="replace(o.words, 'pi_original', c.payment)")
        copy_rows(store, "open_proposals", "id", record=renamed("o.record"), distinct_as="c.id")
        copy_rows(store, "closed_proposals", "id", record=f"pack({renamed('unpack(o.record)')})")
        copy_rows(store, "audit", "proposal_id", seq="NULL")
        sums = ", ".join(f"sum(l.measures >> {bit} & 1)" for bit in range(len(columns(store, "tallies")) - 4))
        store.execute(f"""
            INSERT OR REPLACE INTO tallies SELECT c.at / {DAY_MS}, c.agent, l.action, l.rule, {sums}
            FROM copies c JOIN proposals l ON l.id = c.original GROUP BY 1, 2, 3, 4
        """)
        store.commit()


def measure(bench: Bench) -> None:
    site, (ended_count, pending_count) = Installation(bench, "inbox"), (1000, 100) if bench.quick else (10**6, 10**4)
    ended, pending = make_originals(site)
    multiply(site.folder / "state/actiond.db", ended, pending, ended_count, pending_count)
    pages = {
        "Queue": "/",
        "Queue, filtered": "/?agent=agent-7&mine=1",
        "Queue, search with no match": "/?q=absent",
        "Pending proposal": f"/proposals/{pending}",
        "Edit": f"/proposals/{pending}/edit",
        "Ended proposal": f"/proposals/{ended[2]}",
        "History": "/history",
        "History, filtered": "/history?agent=agent-7&show=denied",
        "History, one stretch with no match": "/history?q=absent",
        "Actions": "/actions",
        "Agents": "/agents",
        "Insights, 30 days": "/insights",
        "Insights, 90 days": "/insights?days=90",
        "Check for changes": "/changes",
    }
    gate, rows = site.serve(), []
    browser = site.browser(gate)
    for label, path in pages.items():
        times = []
        for _ in range(REQUESTS):
            started = time.perf_counter()
            browser.send(path)
            times.append((time.perf_counter() - started) * 1000)
        rows.append([label, f"{statistics.median(times):.1f}", f"{max(times):.1f}"])
    # A list leaves out any record that it cannot read, so bad copies would only make the pages fast.
    if "a record cannot be read" in gate.process.log.read_text():
        sys.exit("the gate could not read the copies")
    if site.approver(gate).call("/v1/stats")["pending"] != pending_count + 1:
        sys.exit("the queue was not as long as it should have been")
    table(["Page", "Median, ms", "Slowest, ms"], rows)
