"""Ten minutes under load on a large installation, which is then compared with an empty one."""

from collections.abc import Iterator

from harness import Bench, table
from installation import ONE_REQUEST_REFUND, Installation, refund
from storage import sqlite_bytes
from throughput import CLIENTS, compare

# The load generator spreads its proposals over the first hundred actions, and they have all the rules.
BUSY_ACTIONS = 100
RULES_PER_ACTION = 10
ACTIONS = 5000


def large_installation(bench: Bench) -> Installation:
    site = Installation(bench, "large")
    for number in range(BUSY_ACTIONS):
        action = f"refund.kind{number}"
        site.add_refund(action)
        for rule in range(1, RULES_PER_ACTION):
            when = f"params.amount > {rule * 10_000} || target == 'pi_watched{rule}'"
            site.add_rule(f"{action}-{rule}", action, when, "escalate")
    for number in range(BUSY_ACTIONS, 2 * BUSY_ACTIONS if bench.quick else ACTIONS):
        site.append(f"handlers/idle{number}.toml", f'action = "idle.kind{number}"{ONE_REQUEST_REFUND}')
    return site


def measure(bench: Bench) -> None:
    spells, seconds, least = (2, 1, 0) if bench.quick else (10, 60, 1_000_000)
    site, empty = large_installation(bench), Installation(bench, "empty")
    gate, store = site.serve(), site.folder / "state/actiond.db"
    target = site.target(gate, refund("refund.kind#"))

    def under_load() -> Iterator[list[str]]:
        spell = stored = 0
        # A slow machine gets longer to store its million, within reason.
        while spell < spells or (stored < least and spell < 6 * spells):
            figures = bench.drive(target, CLIENTS, seconds)
            spell, stored = spell + 1, stored + figures.succeeded
            wal = store.with_name("actiond.db-wal").stat().st_size / 2**20
            sizes = [f"{gate.process.resident_mib():.0f} MiB", f"{wal:.0f} MiB"]
            yield [f"{spell * seconds} s", f"{figures.rate:,.0f}/s", str(figures.others), *sizes]

    table(["After", f"{CLIENTS} clients", "Did not succeed", "Resident", "WAL"], under_load())
    stored = site.count_proposals(gate)
    print(f"The store holds {stored:,} proposals, in {sqlite_bytes(site) / stored:,.0f} bytes each.\n")
    compare(bench, {"Empty": empty.target(empty.serve(), refund()), "Large": target}, [("Large", "Empty")])
