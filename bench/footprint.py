"""Time and memory: to start, and to hold waiting agents."""

import hashlib
import json
import re
import resource
import select
import socket
import sys
import time
from statistics import median

from harness import Bench, Client, table
from installation import Installation, refund


def start(bench: Bench) -> None:
    rows = ([name, *time_starts(bench, Installation(bench, name, binary=it))] for name, it in bench.builds().items())
    table(["Every bundled action, warm cache", "Start to ready", "Resident"], rows)


def waiting(bench: Bench) -> None:
    rows = ([name, *hold_agents(bench, Installation(bench, name, binary=it))] for name, it in bench.builds().items())
    table(["", "Agents waiting", "Resident before", "Resident", "CPU"], rows)


def time_starts(bench: Bench, site: Installation) -> list[str]:
    for bundled in json.loads(site.run("handler", "list", "--bundled", "--json"))["actions"]:
        site.run("handler", "add", f"bundled:{bundled['name']}", "--yes")
    # Their upstreams are the real ones, and nothing is proposed.
    for secret in re.findall(r'secret = "(\w+)"', (site.folder / "actiond.toml").read_text()):
        site.run("secret", "set", secret, given="not-a-real-credential")
    times, sizes = [], []
    for _ in range(2 if bench.quick else 11):
        started = time.monotonic()
        gate = site.serve()
        times.append((time.monotonic() - started) * 1000)
        sizes.append(gate.process.resident_mib())
        gate.process.stop()
    # The first start fills the cache.
    return [f"{median(times[1:]):.0f} ms", f"{median(sizes[1:]):.0f} MiB"]


def hold_agents(bench: Bench, site: Installation) -> list[str]:
    agents, idle_seconds = (50, 1) if bench.quick else (5000, 20)
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    tokens = [f"token-{number}" for number in range(agents)]
    for token in tokens:
        site.append("actiond.toml", f'[agents.{token}]\ntoken_sha256 = "{hashlib.sha256(token.encode()).hexdigest()}"')
    # So that compiling is not counted.
    site.serve().process.stop()
    gate, body, answers = site.serve(), json.dumps(refund(payment="pi_1", amount=7500)), select.poll()
    before, (host, port) = gate.process.resident_mib(), gate.agent.split(":")
    for token in tokens:
        connection = bench.stack.enter_context(socket.create_connection((host, int(port))))
        head = f"POST /v1/proposals?wait=60 HTTP/1.1\r\nhost: gate\r\nauthorization: Bearer {token}"
        connection.sendall(f"{head}\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode())
        answers.register(connection, select.POLLIN)
        # Slowly enough that none is shed as overload.
        time.sleep(0.0005)
    gate.process.await_output('"proposed"', agents)
    used = gate.process.cpu_seconds()
    time.sleep(idle_seconds)
    share = (gate.process.cpu_seconds() - used) / idle_seconds
    if answers.poll(0) or Client(gate.review, site.approver_token).call("/v1/stats")["pending"] != agents:
        sys.exit("some agents were not waiting")
    row = [f"{agents:,}", f"{before:.0f} MiB", f"{gate.process.resident_mib():.0f} MiB", f"{share:.2%} of a core"]
    gate.process.stop()
    return row
