"""Time and memory for each input that can grow, at its usual size and at ten times that."""

import re
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from random import Random
from statistics import median
from typing import Any

import pager
from harness import Bench, Client, compact, table
from inputs import MOST_OBJECTS, add_note, add_reviewed_note, change_policy, leave_pending, names, note, small_objects
from installation import HIGH_RATES, ONE_REQUEST_REFUND, Gate, Installation, refund

REPEATS = 5
IDLE_SECONDS = 10
RESULT_BYTES = 1_000_000
# A ratio to a smaller rise in memory would show only the allocator's habits.
LEAST_RISE_MIB = 1


@dataclass
class Cost:
    milliseconds: float
    peak_mib: float
    # Above what the gate held before. A start has no before.
    rise_mib: float | None = None
    idle_share: float | None = None


# By what was done.
Costs = dict[str, Cost]


def repeats(site: Installation) -> range:
    return range(1 if site.bench.quick else REPEATS)


def fresh_gate(site: Installation) -> Gate:
    """One that has neither compiled nor done earlier work, whose freed memory would hide a rise."""
    gate = site.serve()
    Client(gate.agent, site.agent_token).propose(refund())
    return gate


def cost_of(site: Installation, gate: Gate, work: Callable[[int], object]) -> Cost:
    """Does the work several times, and then stops the gate."""
    gate.process.forget_peak()
    before = gate.process.resident_mib()
    times = []
    for serial in repeats(site):
        started = time.perf_counter()
        work(serial)
        times.append((time.perf_counter() - started) * 1000)
    peak = gate.process.peak_mib()
    gate.process.stop()
    return Cost(median(times), peak, max(0, peak - before))


def cost_of_proposing(site: Installation, proposal: dict[str, Any]) -> Costs:
    site.serve().process.stop()
    gate = fresh_gate(site)
    agent = Client(gate.agent, site.agent_token)
    # It is encoded once and the answer is not parsed, so that the time is the gate's rather than Python's.
    body = compact(proposal)

    def propose(serial: int) -> None:
        answer = agent.send("/v1/proposals?wait=60", body.replace("@", str(serial)))
        if '"state":"succeeded"' not in answer:
            sys.exit(f"a proposal did not succeed: {answer[:300]} … {answer[-600:]}")

    return {"propose": cost_of(site, gate, propose)}


def cost_of_starting(site: Installation, idle_seconds: float = 0) -> Cost:
    """From starting the gate until every action is ready. `idle_seconds` is how long to watch the last one for."""
    times = []
    peaks = []
    idle_share = None
    for serial in repeats(site):
        started = time.perf_counter()
        process = site.serve().process
        times.append((time.perf_counter() - started) * 1000)
        # Work that a start leaves to the background counts towards its memory, and not as idling.
        process.await_rest()
        peaks.append(process.peak_mib())
        if idle_seconds and serial == repeats(site)[-1]:
            used = process.cpu_seconds()
            time.sleep(idle_seconds)
            idle_share = (process.cpu_seconds() - used) / idle_seconds
        process.stop()
    return Cost(median(times), median(peaks), idle_share=idle_share)


def list_items(site: Installation, count: int) -> Costs:
    add_note(site, "params.to.all(t, t.startsWith('to'))")
    return cost_of_proposing(site, note("@", to=names("to", count)))


def objects(site: Installation, count: int) -> Costs:
    add_note(site)
    return cost_of_proposing(site, note("@", items=small_objects(count)))


def string(site: Installation, length: int) -> Costs:
    add_note(site)
    return cost_of_proposing(site, note("@", text="".join(Random(1).choices("etaoinshrdlu  ", k=length))))


def pages(site: Installation, count: int) -> Costs:
    return cost_of_proposing(site, pager.install(site, count))


def cost_of_page(site: Installation, path: str, rows: int) -> Cost:
    gate = fresh_gate(site)
    browser = site.browser(gate)

    def open_page(serial: int) -> None:
        if browser.send(path).count("/proposals/") < rows:
            sys.exit(f"{path} lists fewer than {rows} proposals")

    return cost_of(site, gate, open_page)


def cost_of_listing(site: Installation, rows: int) -> Cost:
    gate = fresh_gate(site)
    approver = site.approver(gate)

    def list_all(serial: int) -> None:
        listed = 0
        after = ""
        # The gate may end a page early to bound its size. Only `next` is read, since parsing would take longer.
        for _ in range(rows):
            page = approver.send(f"/v1/proposals?action=note&limit={rows}{after}")
            listed += page.count('"intent_hash"')
            if listed >= rows or not (cursor := re.search(r'"next":"([^"]+)"', page)):
                break
            after = f"&after={cursor[1]}"
        if listed != rows:
            sys.exit(f"{listed} proposals were listed, not {rows}")

    return cost_of(site, gate, list_all)


def cost_of_reloading(site: Installation) -> Cost:
    gate = fresh_gate(site)
    approver = site.approver(gate)

    def reload(serial: int) -> None:
        change_policy(site.folder / "policy.toml", serial)
        if approver.call("/v1/reload", {})["voided"]:
            sys.exit("a reload voided pending proposals")

    return cost_of(site, gate, reload)


def pending(site: Installation, count: int) -> Costs:
    add_reviewed_note(site)
    gate = site.serve()
    leave_pending(gate, site.agent_token, count)
    gate.process.stop()
    return {
        "inbox": cost_of_page(site, "/", count),
        "reload": cost_of_reloading(site),
        "restart": cost_of_starting(site),
    }


def results(site: Installation, count: int) -> Costs:
    site.add_action("note", f'[[egress]]\nupstream = "api"\nmethod = "GET"\npath = "/items/{RESULT_BYTES}"', "read")
    gate = site.serve()
    agent = Client(gate.agent, site.agent_token)
    for serial in range(count):
        agent.propose(note(serial))
    gate.process.stop()
    return {"inbox": cost_of_page(site, "/history?action=note", count), "list in full": cost_of_listing(site, count)}


def manifests(site: Installation, count: int) -> Costs:
    for number in range(count):
        site.append(f"handlers/refund.kind{number}.toml", f'action = "refund.kind{number}"{ONE_REQUEST_REFUND}')
    site.serve().process.stop()
    return {"start": cost_of_starting(site, 0.5 if site.bench.quick else IDLE_SECONDS)}


@dataclass
class Input:
    name: str
    costs: Callable[[Installation, int], Costs]
    usual: int
    quick: int


INPUTS = [
    Input("Items in a list that a rule loops over", list_items, 2000, 200),
    Input("Small objects in a proposal", objects, MOST_OBJECTS // 10, 200),
    Input("Bytes in a string", string, 24_000, 2400),
    Input("Pages of 65 kB read by a named rule", pages, 4, 1),
    Input("Pending proposals of 248 kB", pending, 4, 1),
    Input("Results of 1 MB", results, 5, 1),
    Input("Manifests", manifests, 500, 5),
]


def compare(usual: Cost, large: Cost) -> list[str]:
    times = f"{usual.milliseconds:,.1f} → {large.milliseconds:,.1f}"
    peaks = f"{usual.peak_mib:,.0f} → {large.peak_mib:,.0f}"
    cells = [times, f"{large.milliseconds / usual.milliseconds:.1f}×", peaks, f"{large.peak_mib / usual.peak_mib:.1f}×"]
    if usual.rise_mib is None or large.rise_mib is None:
        return [*cells, "", ""]
    ratio = f"{large.rise_mib / usual.rise_mib:.1f}×" if usual.rise_mib >= LEAST_RISE_MIB else ""
    return [*cells, f"{usual.rise_mib:,.1f} → {large.rise_mib:,.1f}", ratio]


def measure(bench: Bench) -> None:
    idling = []

    def costs_at(growing: Input, size: int) -> Costs:
        with bench.case():
            return growing.costs(Installation(bench, f"{growing.costs.__name__}{size}", rates=list(HIGH_RATES)), size)

    def rows() -> Iterator[list[str]]:
        for growing in INPUTS:
            sizes = (growing.quick, 2 * growing.quick) if bench.quick else (growing.usual, 10 * growing.usual)
            usual, large = (costs_at(growing, size) for size in sizes)
            for work in usual:
                yield [f"{growing.name}: {work}", f"{sizes[0]:,} → {sizes[1]:,}", *compare(usual[work], large[work])]
                for size, cost in zip(sizes, (usual[work], large[work]), strict=True):
                    if cost.idle_share is not None:
                        idling.append([f"{size:,} {growing.name.lower()}", f"{cost.idle_share:.2%} of a core"])

    table(["", "Size", "Time, ms", "Ratio", "Peak, MiB", "Ratio", "Rise, MiB", "Ratio"], rows())
    table(["Idle with", "CPU"], idling)
