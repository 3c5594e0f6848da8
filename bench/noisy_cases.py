"""What another agent, an upstream or a stranger can do to a gate.

Each case starts a gate and its noise. It returns the gate, and a check to run after the measurement, which says what
the noise met and ends the case if the noise did not happen.
"""

import os
import re
import select
import socket
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

from harness import REPOSITORY, Client, compact
from inputs import MOST_OBJECTS, add_note, add_reviewed_note, leave_pending, names, note, post_to, small_objects
from installation import HIGH_RATES, LISTENING, Gate, Installation, refund
from noise import LONGEST_SECONDS, WITHOUT_PAUSE, Noise, repeat, request

# Connections that send without pause. More than one, so that the gate always has a request in hand.
CLIENTS = 4
LONG_POLLS = 300
HANGING_ACTIONS = 4
RUNS_PER_ACTION = 32

Running = tuple[Gate, Callable[[], str]]


def counted(noise: Noise, *expected: str) -> Callable[[], str]:
    before = noise.report()
    return lambda: noise.answers_since(before, *expected)


def alone(site: Installation, token: str) -> Running:
    return site.serve(), lambda: ""


def nested_loop(site: Installation, token: str) -> Running:
    add_note(site, "params.to.all(t, !params.cc.exists(c, c == t))")
    # The breaker would pause the agent after three blocks, and the rule would not be evaluated again.
    policy = site.folder / "policy.toml"
    policy.write_text(re.sub(r"\[breaker\]\n(\w+ = .*\n)+", "", policy.read_text()))
    gate = site.serve()
    body = compact(note("@", to=names("to", 2000), cc=names("cc", 2000)))
    noise = repeat(site.bench, gate.agent, request("POST /v1/proposals", token, body), CLIENTS, WITHOUT_PAUSE)
    # A build with no limit on cost allows it.
    answers = counted(noise, "403", "202")

    def check() -> str:
        if "agent:noisy" in site.approver(gate).send("/v1/pauses"):
            sys.exit("the noisy agent was paused")
        return answers()

    return gate, check


def send_objects(site: Installation, gate: Gate, token: str) -> Noise:
    body = compact(note("@", items=small_objects(MOST_OBJECTS)))
    return repeat(site.bench, gate.agent, request("POST /v1/proposals", token, body), 10, 10)


def objects_while_paused(site: Installation, token: str) -> Running:
    add_note(site)
    gate = site.serve()
    site.approver(gate).call("/v1/pause", {"scope": "agent:noisy"})
    return gate, counted(send_objects(site, gate, token), "403")


def objects(site: Installation, token: str) -> Running:
    add_note(site)
    gate = site.serve()
    return gate, counted(send_objects(site, gate, token), "200", "202")


def inbox_and_reloads(site: Installation, token: str) -> Running:
    add_reviewed_note(site)
    gate = site.serve()
    count = 1 if site.bench.quick else 40
    leave_pending(gate, token, count)
    arguments = [gate.review, site.approver_token, str(site.folder / "policy.toml"), str(LONGEST_SECONDS)]
    noise = Noise(site.bench.start(sys.executable, REPOSITORY / "bench/busy_approver.py", *arguments))
    answers = counted(noise, "200")

    def check() -> str:
        if (pending := site.approver(gate).call("/v1/stats")["pending"]) != count:
            sys.exit(f"{pending} proposals are pending, not {count}")
        return answers()

    return gate, check


def hanging_upstream(site: Installation, token: str) -> Running:
    runs = HANGING_ACTIONS * RUNS_PER_ACTION
    server = socket.create_server(("127.0.0.1", 0), backlog=2 * runs)
    site.append("actiond.toml", f'[upstreams.hanging]\nurl = "http://127.0.0.1:{server.getsockname()[1]}"')
    for number in range(HANGING_ACTIONS):
        site.add_action(f"hang{number}", f'limits.timeout = "5m"\n{post_to("hanging")}')
    site.add_rule("hanging", "hang*", "true", "allow")
    gate = site.serve()
    # It closes before the gate is stopped, which would otherwise wait for the runs.
    site.bench.stack.enter_context(server)
    agent = Client(gate.agent, token)
    for serial in range(runs):
        agent.call("/v1/proposals", note(serial) | {"action": f"hang{serial % HANGING_ACTIONS}"})
    held: list[socket.socket] = []
    while select.select([server], [], [], 1)[0] and len(held) < runs:
        held.append(site.bench.stack.enter_context(server.accept()[0]))

    def check() -> str:
        listed = site.approver(gate).call(f"/v1/proposals?agent=noisy&state=running,approved&limit={runs}")
        if len(held) < RUNS_PER_ACTION or len(listed["proposals"]) != runs:
            sys.exit(f"the upstream held {len(held)} requests, and {len(listed['proposals'])} proposals were open")
        return f"{len(held)} hang, {runs - len(held)} queue"

    return gate, check


def long_polls(site: Installation, token: str) -> Running:
    gate = site.serve("prlimit", "--nofile=1024:1024")
    pending = Client(gate.agent, token).propose(refund(amount=7500), "pending")
    poll = request(f"GET /v1/proposals/{pending['proposal_id']}?wait=60", token)
    # Each connection whose wait is turned down asks again a second later.
    noise = repeat(site.bench, gate.agent, poll, LONG_POLLS, LONG_POLLS)
    time.sleep(1.5)
    before = noise.report()

    def check() -> str:
        started = time.monotonic()
        Client(gate.agent, site.agent_token).call("/v1/proposals?wait=1", refund(amount=7500))
        if (waited := time.monotonic() - started) < 1:
            sys.exit(f"the quiet agent's wait of 1 s returned after {waited:.3f} s")
        now = noise.report()
        held = now.sent - now.answers.total()
        if now.sent < LONG_POLLS or held < LONG_POLLS / 2:
            sys.exit(f"{now.sent} long polls were sent, and only {held} are held")
        return f"{held} held" + (f"; {noise.answers_since(before, '200', '202')}" if now.answers else "")

    return gate, check


def polling(site: Installation, token: str) -> Running:
    gate = site.serve()
    pending = Client(gate.agent, token).propose(refund(amount=7500), "pending")
    poll = request(f"GET /v1/proposals/{pending['proposal_id']}", token)
    return gate, counted(repeat(site.bench, gate.agent, poll, CLIENTS, WITHOUT_PAUSE), "200", "202")


def serve_into_pipe(site: Installation) -> tuple[Gate, int]:
    """Reads the gate's log until it is ready, and no further. Also returns the pipe's writing end."""
    reading, writing = os.pipe()
    process = site.bench.start(site.binary, "serve", "--json", folder=site.folder, stderr=writing)
    site.bench.stack.callback(os.close, writing)
    # Closing it frees a gate that is stuck on the pipe, so that it can be stopped.
    site.bench.stack.callback(os.close, reading)
    log = ""
    while log.count("action ready") < site.count_actions() or not re.search(LISTENING, log):
        if process.child.poll() is not None:
            sys.exit(f"the gate did not start:\n{log}")
        if select.select([reading], [], [], 1)[0]:
            log += os.read(reading, 65_536).decode()
    return Gate(process, *re.findall(LISTENING, log)[0]), writing


def unread_log(site: Installation, token: str) -> Running:
    gate, pipe = serve_into_pipe(site)

    def is_full() -> bool:
        return not select.select([], [pipe], [], 0)[1]

    def dropped() -> int:
        # The gate would close a connection that was kept while the samples are taken.
        return int(Client(gate.review, site.approver_token, timeout=10).metric("log_lines_dropped_total"))

    # Another agent fills the pipe. A full run goes on until the gate's own queue of lines is full too.
    proposal = request("POST /v1/proposals?wait=30", token, compact(refund(payment="pi_noisy@")))
    noise = repeat(site.bench, gate.agent, proposal, 16, WITHOUT_PAUSE)
    while not (is_full() if site.bench.quick else dropped()):
        time.sleep(0.2)
        # This ends the case once the noise has run out.
        noise.report()
    noise.process.stop()

    def check() -> str:
        if not is_full():
            sys.exit("the pipe is not full")
        return f"Pipe full; {dropped():,} lines dropped"

    return gate, check


def wrong_logins(site: Installation, token: str) -> Running:
    gate = site.serve()
    form = f"POST /login HTTP/1.1\nhost: {gate.review}\ncontent-type: application/x-www-form-urlencoded\n\ntoken=wrong@"
    answers = counted(repeat(site.bench, gate.review, form, CLIENTS, WITHOUT_PAUSE), "403")

    def check() -> str:
        if "cookie" not in site.browser(gate).headers:
            sys.exit("the right token did not log in")
        return answers()

    return gate, check


@dataclass
class Case:
    name: str
    start: Callable[[Installation, str], Running]
    # Limits keep their defaults, except for rates that would only make the case slow to set up.
    raised_rates: tuple[str, ...] = ()


CASES = [
    Case("Alone", alone),
    Case("A nested loop over 2,000 items each, without pause", nested_loop),
    Case("31,000 objects, 10 times a second, while paused", objects_while_paused),
    Case("The same, not paused", objects),
    Case("40 of those pending, with the inbox and reloads", inbox_and_reloads, tuple(HIGH_RATES)),
    Case("An upstream hangs, with 32 runs on each of 4 actions", hanging_upstream),
    Case("300 long polls, under a limit of 1,024 files", long_polls),
    Case("Polling without pause", polling),
    Case("Nobody reads standard error", unread_log, ("proposals_per_second",)),
    Case("Wrong tokens at the login page, without pause", wrong_logins),
]
