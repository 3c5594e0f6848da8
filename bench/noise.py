"""Starts noise in a process of its own, so that it cannot slow the measuring client's interpreter."""

import json
import re
import sys
import time
from collections import Counter
from dataclasses import dataclass

from harness import Bench, Process

# Noise is stopped when its case ends. This bounds it if the benchmark is killed first.
LONGEST_SECONDS = 120
PATIENCE_SECONDS = 30
WITHOUT_PAUSE = 0


@dataclass
class Report:
    sent: int
    answers: Counter[str]


@dataclass
class Noise:
    process: Process

    def __post_init__(self) -> None:
        self.process.await_output(r'"sent": ?[1-9]')

    def report(self) -> Report:
        output = self.process.log.read_text()
        if self.process.child.poll() is not None:
            sys.exit(f"the noise ended early: {output[-300:]}")
        last = json.loads(re.findall(r"(\{.*\})\n", output)[-1])
        return Report(last["sent"], Counter(last["answers"]))

    def answers_since(self, earlier: Report, *expected: str) -> str:
        """The count of each status. The noise must have gone on since `earlier`, and must meet an expected one."""
        now = self.report()
        counts = sorted((now.answers - earlier.answers).items())
        if not counts and now.sent == now.answers.total():
            sys.exit("the noise sent nothing during the measurement")
        # A slow gate may still be working on the first requests.
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not any(now.answers[status] for status in expected):
            if time.monotonic() > deadline:
                sys.exit(f"the noise should have been answered {' or '.join(expected)}, and had {dict(now.answers)}")
            time.sleep(0.1)
            now = self.report()
        return ", ".join(f"{status} × {count:,}" for status, count in counts) or "Answered only afterwards"


def request(line: str, token: str, body: str = "") -> str:
    return f"{line} HTTP/1.1\nhost: gate\nauthorization: Bearer {token}\n\n{body}"


def repeat(bench: Bench, address: str, text: str, clients: int, per_second: int) -> Noise:
    """noise.rs gives the form of the request."""
    file = bench.folder / "noise.txt"
    file.write_text(text)
    return Noise(bench.start(bench.load, "noise", address, file, str(clients), str(per_second), str(LONGEST_SECONDS)))
