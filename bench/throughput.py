"""Allowed proposals, end to end: policy, grant, fresh instance, upstream, durable result."""

import re
import subprocess
import sys
from collections.abc import Iterable
from random import Random
from statistics import median

from harness import LOOPBACK, OTHER_BUILD, REPOSITORY, THIS_BUILD, Bench, Client, Figures, Target, table
from installation import BUNDLED_REFUND, Installation, free_address, refund
from postgres import Postgres

CLIENTS = 64
ROUNDS = 25
LANGUAGES = {"Rust": "rust", "Go": "go", "JavaScript": "js", "Python": "python"}
ONE_FACT = """
[[lookup]]
name = "payment"
upstream = "stripe"
path = "/v1/payment_intents/{{ target }}"

[facts.status]
value = "lookups.payment.json.status"
"""

# By subject, a figure for each round.
Rounds = dict[str, list[Figures]]


def take_turns(bench: Bench, targets: dict[str, Target], clients: int, seconds: float) -> Rounds:
    """Turns are short and in changing order, so that every subject meets the same noise."""
    rounds: Rounds = {name: [] for name in targets}
    order = Random(1)
    for _ in range(1 if bench.quick else ROUNDS):
        for name in order.sample(list(targets), len(targets)):
            rounds[name].append(bench.drive(targets[name], clients, max(seconds, 1) if bench.quick else seconds))
    return rounds


def compare(bench: Bench, targets: dict[str, Target], pairs: Iterable[tuple[str, str]] = ()) -> None:
    """Prints each one's latency and rate, and how the two of each pair compare within a round."""
    for target in targets.values():
        bench.drive(target, CLIENTS, 1 if bench.quick else 3)
    one, many = take_turns(bench, targets, 1, 0.3), take_turns(bench, targets, CLIENTS, 1)
    rows = [
        [
            name,
            f"{median(it.median for it in one[name]):.2f} ms",
            f"{median(it.rate for it in many[name]):,.0f}/s",
            f"{median(it.p99 for it in many[name]):.0f} ms",
            str(sum(it.others for it in one[name] + many[name])),
        ]
        for name in targets
    ]
    table(["", "One client, median", f"{CLIENTS} clients", "Their p99", "Did not succeed"], rows)
    for name, other in pairs:
        latency = median(it.median / its.median for it, its in zip(one[name], one[other], strict=True))
        rate = median(it.rate / its.rate for it, its in zip(many[name], many[other], strict=True))
        print(f"{name} against {other}: {latency:.2f}× the latency, {rate:.2f}× the rate.")
    if failed := [name for name in targets if any(it.others for it in one[name] + many[name])]:
        sys.exit(f"some proposals did not succeed: {', '.join(failed)}")


def baseline(bench: Bench) -> Target:
    folder, address = REPOSITORY / "bench/baseline", free_address()
    # Its SQLite module is native, and loads only in the version of Node that installed it.
    load = "import Database from 'better-sqlite3'; new Database(':memory:')"
    if subprocess.run(["node", "--input-type=module", "--eval", load], cwd=folder, capture_output=True).returncode:
        subprocess.run(["npm", "ci", "--loglevel", "error"], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    script = f"await import('{(folder / 'gate.js').as_uri()}'); setImmediate(console.log, 'listening')"
    arguments = ["gate.js", address.partition(":")[2], f"http://{bench.upstream}", "baseline.db"]
    bench.start("node", "--input-type=module", "--eval", script, *arguments).await_output("listening")
    Client(address).call("/", refund(BUNDLED_REFUND))
    return Target(address, "none", refund(BUNDLED_REFUND))


def against_baseline(bench: Bench) -> None:
    site, split = Installation(bench, "whole"), Installation(bench, "split", split=True)
    gate, floor = site.serve(), bench.start(bench.load, "floor", bench.upstream, "floor.log").await_output(LOOPBACK)
    targets = {
        "Floor": Target(floor, "none", refund()),
        "Baseline": baseline(bench),
        "actiond": site.target(gate, refund()),
        "actiond, split roles and Ed25519": split.target(split.serve(), refund()),
        "actiond, bundled refund (three requests)": site.target(gate, refund(BUNDLED_REFUND)),
    }
    pairs = [("actiond", "Baseline")]
    if bench.beside:
        other = Installation(bench, "beside", binary=bench.beside)
        targets[OTHER_BUILD] = other.target(other.serve(), refund())
        pairs += [(OTHER_BUILD, "Baseline"), (OTHER_BUILD, "actiond")]
    compare(bench, targets, pairs)


def by_language(bench: Bench) -> None:
    """Each build makes its own components, with its own templates and helpers."""
    targets, pairs = {}, []
    for build, binary in bench.builds().items():
        site = Installation(bench, build, binary=binary)
        known = site.run("handler", "new", "--help")
        languages = {name: language for name, language in LANGUAGES.items() if re.search(rf"\b{language}\b", known)}
        for language in languages.values():
            site.run("handler", "add", str(site.build_note_handler(f"note.{language}", language)), "--yes")
        site.add_rule("notes", "note.*", "true", "allow")
        gate, params = site.serve(), {"ticket": "OPS-@", "text": "The parcel arrived damaged."}
        for name, language in languages.items():
            subject = name if build == THIS_BUILD else f"{name}, {build.lower()}"
            targets[subject] = site.target(gate, {"action": f"note.{language}", "params": params})
            pairs += [(name, subject)] if subject != name else []
    compare(bench, targets, pairs)


def on_sqlite(bench: Bench) -> None:
    sites = {name: Installation(bench, name, binary=binary) for name, binary in bench.builds().items()}
    targets = {name: site.target(site.serve(), refund()) for name, site in sites.items()}
    compare(bench, targets, [(THIS_BUILD, OTHER_BUILD)] if bench.beside else [])


def with_facts(bench: Bench) -> None:
    """The same one-request action, with and without one lookup."""
    targets, pairs = {}, []
    for roles, split in {"One process": False, "Split roles": True}.items():
        site = Installation(bench, f"facts_{split}", split=split)
        site.add_refund("refund.checked")
        site.append("handlers/refund.checked.toml", ONE_FACT)
        gate = site.serve()
        pairs.append((f"{roles}, with a lookup", roles))
        targets[roles] = site.target(gate, refund())
        targets[pairs[-1][0]] = site.target(gate, refund("refund.checked"))
    compare(bench, targets, pairs)


def on_postgres(bench: Bench) -> None:
    site = Installation(bench, "postgres", store=Postgres(bench).new_store("alone"))
    compare(bench, {"One gate on PostgreSQL": site.target(site.serve(), refund())})
