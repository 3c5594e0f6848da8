"""What every benchmark needs: processes, the upstream, load, and tables."""

import http.client
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parent.parent
PATIENCE_SECONDS = 600
LOOPBACK = r"127\.0\.0\.1:\d+"


class Process:
    """A program whose output goes to a file, as a service's goes to its journal."""

    def __init__(self, command: Sequence[str | Path], folder: Path) -> None:
        with tempfile.NamedTemporaryFile(dir=folder, suffix=".log", delete=False) as log:
            self.log, self.child = Path(log.name), subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)

    def await_output(self, pattern: str, count: int = 1) -> Any:
        """The first match's text or groups, once there are `count` matches."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline and self.child.poll() is None:
            if len(found := re.findall(pattern, self.log.read_text())) >= count:
                return found[0]
            time.sleep(0.003)
        sys.exit(f"`{pattern}` was never printed:\n{self.log.read_text()[-4000:]}")

    def resident_mib(self) -> float:
        return int(Path(f"/proc/{self.child.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.child.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def stop(self) -> None:
        self.child.terminate()
        self.child.wait()


class Client:
    """One kept connection. Any refusal ends the benchmark."""

    def __init__(self, address: str, token: str = "") -> None:
        self.connection = http.client.HTTPConnection(address, timeout=120)
        self.headers = {"authorization": f"Bearer {token}"} if token else {}

    def send(self, path: str, body: str | None = None) -> str:
        self.connection.request("GET" if body is None else "POST", path, body and body.encode(), self.headers)
        answer = self.connection.getresponse()
        text = answer.read().decode()
        if answer.status >= 400:
            sys.exit(f"{path} answered {answer.status}: {text}")
        if cookie := answer.getheader("set-cookie"):
            self.headers["cookie"] = cookie.split(";")[0]
        return text

    def call(self, path: str, body: dict[str, Any] | None = None) -> Any:
        return json.loads(self.send(path, None if body is None else json.dumps(body)))


@dataclass
class Target:
    """Where load goes. load.rs says what `@` and `#` stand for in the proposal."""

    address: str
    token: str
    proposal: dict[str, Any]


@dataclass
class Figures:
    succeeded: int
    others: int
    rate: float
    median: float
    p99: float


class Bench:
    def __init__(self, binary: Path, beside: Path | None, folder: Path, quick: bool, stack: ExitStack) -> None:
        self.binary, self.beside, self.folder, self.quick, self.stack = binary, beside, folder, quick, stack
        self.load = folder / "load"
        source = REPOSITORY / "bench/load.rs"
        subprocess.run(["rustc", "--edition", "2024", "-O", "-o", self.load, source], check=True)
        self.upstream: str = self.start(self.load, "upstream").await_output(LOOPBACK)

    def start(self, *command: str | Path, folder: Path | None = None) -> Process:
        """It runs until it is stopped, or this part of the benchmark ends."""
        process = Process(command, folder or self.folder)
        self.stack.callback(process.stop)
        return process

    def drive(self, target: Target, clients: int, seconds: float) -> Figures:
        arguments = [target.address, target.token, json.dumps(target.proposal), str(clients), str(seconds)]
        figures = Figures(**json.loads(subprocess.check_output([self.load, "drive", *arguments])))
        if not figures.succeeded:
            sys.exit(f"no proposal succeeded: {target.proposal}")
        return figures


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"| {' | '.join(heads)} |\n|---|{'---:|' * (len(heads) - 1)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
    print()
