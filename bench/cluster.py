"""Gates on a PostgreSQL that is a network's round trip away."""

import sys
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from statistics import mean, median

from harness import THIS_BUILD, Bench, Figures, Target, table
from installation import Installation, refund
from postgres import Postgres, Relay
from throughput import CLIENTS

ROUNDS = 5
# A slow build answers its 64 clients in bursts, which a shorter turn could miss.
TURN_SECONDS = 3
# Both are long beside the gate's own work, so that only waiting for the database sets the slope between them.
LONG_DELAYS = (10, 20)


@dataclass(frozen=True)
class Layout:
    gates: int
    delay: int

    def __str__(self) -> str:
        return f"{'One gate' if self.gates == 1 else f'{self.gates} gates'}, {self.delay} ms"


NEAR, ONE_AWAY, TWO_AWAY, THREE_GATES = Layout(1, 0), Layout(1, 1), Layout(1, 2), Layout(3, 1)


@dataclass
class Build:
    name: str
    # By the number of gates. Each has a database of its own.
    targets: dict[int, Target]
    turns: dict[Layout, list[Figures]] = field(default_factory=dict)

    def rate_ratio(self, layout: Layout, other: Layout) -> str:
        pairs = zip(self.turns[layout], self.turns[other], strict=True)
        ratios = [it.rate / its.rate for it, its in pairs if its.rate]
        return f"{median(ratios):.2f}×" if ratios else "Stalled"

    def latency(self, delay: int) -> float:
        return median(turn.median for turn in self.turns[Layout(1, delay)])


def start_gates(bench: Bench, relay: Relay, binary: Path, database: str, gates: int) -> Target:
    site = Installation(bench, database, store=relay.postgres.new_store(database, relay), binary=binary)
    target = Target(",".join(site.serve().agent for _ in range(gates)), site.agent_token, refund())
    bench.drive(target, CLIENTS, 0.3 if bench.quick else 1, may_stall=True)
    return target


def take_turns(bench: Bench, relay: Relay, builds: list[Build], layouts: list[Layout], clients: int) -> None:
    subjects = [(build, layout) for build in builds for layout in layouts]
    seconds = 1 if bench.quick or clients == 1 else TURN_SECONDS
    order = Random(1)
    for _ in range(1 if bench.quick else ROUNDS):
        for build, layout in order.sample(subjects, len(subjects)):
            relay.set_delay(layout.delay)
            # An older build may fail under this load. That is a finding about it, and the table shows it.
            is_older = build.name != THIS_BUILD
            may_stall = clients > 1 and (is_older or bench.quick)
            figures = bench.drive(build.targets[layout.gates], clients, seconds, may_stall)
            if figures.others and not is_older:
                sys.exit(f"{figures.others} proposals did not succeed: {layout}")
            build.turns.setdefault(layout, []).append(figures)


def measure_relay(bench: Bench, relay: Relay) -> dict[int, float]:
    added = {}
    for delay in (NEAR.delay, ONE_AWAY.delay, TWO_AWAY.delay, *LONG_DELAYS):
        relay.set_delay(delay)
        added[delay] = relay.added_milliseconds(10 if bench.quick else 100)
    relay.set_delay(0)
    row = ["A round trip gains", *(f"{it:.2f} ms" for it in added.values())]
    table(["The relay is set to", *(f"{delay} ms" for delay in added)], [row])
    return added


def print_rates(builds: list[Build], layouts: list[Layout]) -> None:
    rows = []
    for layout in layouts:
        # The mean, since bursts make single turns of a slow build too high or too low.
        rows.append([str(layout), *(f"{mean(it.rate for it in build.turns[layout]):,.0f}/s" for build in builds)])
    rows.append(["2 ms against none", *(build.rate_ratio(TWO_AWAY, NEAR) for build in builds)])
    rows.append(["Three gates against one", *(build.rate_ratio(THREE_GATES, ONE_AWAY) for build in builds)])
    failures = [sum(turn.others for layout in layouts for turn in build.turns[layout]) for build in builds]
    rows.append(["Did not succeed", *map(str, failures)])
    table([f"{CLIENTS} clients", *(build.name for build in builds)], rows)


def print_round_trips(builds: list[Build], added: dict[int, float]) -> None:
    short, long = LONG_DELAYS
    rows = [[f"Median at {it} ms", *(f"{build.latency(it):.1f} ms" for build in builds)] for it in LONG_DELAYS]
    slopes = [(build.latency(long) - build.latency(short)) / (added[long] - added[short]) for build in builds]
    rows.append(["Round trips in series", *(f"{slope:.1f}" for slope in slopes)])
    table(["One client", *(build.name for build in builds)], rows)
    print("Round trips are not counted on the wire: they are the slope of latency against the relay's delay.")


def measure(bench: Bench) -> None:
    relay = Relay(bench, Postgres(bench))
    added = measure_relay(bench, relay)
    builds = []
    for number, (name, binary) in enumerate(bench.builds().items()):
        targets = {gates: start_gates(bench, relay, binary, f"build{number}_{gates}", gates) for gates in (1, 3)}
        builds.append(Build(name, targets))
    layouts = [NEAR, ONE_AWAY, TWO_AWAY, THREE_GATES]
    take_turns(bench, relay, builds, layouts, CLIENTS)
    print_rates(builds, layouts)
    take_turns(bench, relay, builds, [Layout(1, delay) for delay in LONG_DELAYS], 1)
    print_round_trips(builds, added)
    relay.set_delay(0)
