"""How long a quiet agent's proposals take, alone and beside each noisy case."""

import sys
import time
from collections.abc import Iterator
from statistics import median, quantiles

from harness import Bench, Client, table
from installation import Installation, refund
from noisy_cases import CASES, Case
from postgres import Postgres

SAMPLES = 400
PAUSE_SECONDS = 0.02
# A gate that stalls gets fewer samples, and then an error, instead of holding up the benchmark.
LONGEST_SECONDS = 20


def milliseconds(bench: Bench, agent: Client) -> list[float]:
    times: list[float] = []
    end = time.monotonic() + LONGEST_SECONDS
    while len(times) < (20 if bench.quick else SAMPLES) and (time.monotonic() < end or len(times) < 2):
        time.sleep(PAUSE_SECONDS)
        started = time.perf_counter()
        agent.propose(refund(payment=f"pi_{len(times)}"))
        times.append((time.perf_counter() - started) * 1000)
    return times


def run_case(bench: Bench, case: Case, name: str, postgres: Postgres | None) -> list[str]:
    site = Installation(bench, name, store=postgres.new_store(name) if postgres else "", rates=case.raised_rates)
    gate, check = case.start(site, site.run("agent", "add", "noisy"))
    times = milliseconds(bench, Client(gate.agent, site.agent_token, timeout=LONGEST_SECONDS))
    figures = [median(times), quantiles(times, n=100, method="inclusive")[-1], max(times)]
    return [*(f"{it:,.1f} ms" for it in figures), str(len(times)), check()]


def measure(bench: Bench) -> None:
    postgres = Postgres(bench) if bench.on_postgres else None
    failures = []

    def rows() -> Iterator[list[str]]:
        for number, case in enumerate(CASES):
            # The other cases are still worth seeing after one has failed.
            try:
                with bench.case():
                    row = run_case(bench, case, f"case{number}", postgres)
            except (SystemExit, OSError) as why:
                failures.append(f"{case.name}: {why}")
                row = ["Failed", "", "", "", ""]
            yield [case.name, *row]

    heads = ["Median", "p99", "Slowest", "Samples", "The noise met"]
    table([f"On {'PostgreSQL' if postgres else 'SQLite'}", *heads], rows())
    if failures:
        sys.exit("\n".join(failures))
