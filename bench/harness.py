"""What every benchmark needs: processes, the upstream, load, and tables."""

import http.client
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parent.parent
PATIENCE_SECONDS = 600
STOP_SECONDS = 30
LOOPBACK = r"127\.0\.0\.1:\d+"
THIS_BUILD = "This build"
OTHER_BUILD = "The other build"


class Process:
    """A program whose output goes to a file, as a service's goes to its journal."""

    def __init__(self, command: Sequence[str | Path], folder: Path, stderr: int | None = None) -> None:
        with tempfile.NamedTemporaryFile(dir=folder, suffix=".log", delete=False) as log:
            self.log = Path(log.name)
            self.child = subprocess.Popen(command, cwd=folder, stdout=log, stderr=stderr or log)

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

    def peak_mib(self) -> float:
        status = Path(f"/proc/{self.child.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024

    def forget_peak(self) -> None:
        Path(f"/proc/{self.child.pid}/clear_refs").write_text("5")

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.child.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def await_rest(self) -> None:
        """Returns after a tenth of a second with little work in it, or after ten seconds with none such."""
        for _ in range(100):
            used = self.cpu_seconds()
            time.sleep(0.1)
            if self.cpu_seconds() - used < 0.025:
                return

    def stop(self) -> None:
        self.child.terminate()
        try:
            self.child.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            print(f"{self.child.args!r} did not stop in {STOP_SECONDS} s, and was killed", file=sys.stderr)
            self.child.kill()
            self.child.wait()


def compact(value: dict[str, Any]) -> str:
    return json.dumps(value, separators=(",", ":"))


class Client:
    """One kept connection. Any refusal ends the benchmark."""

    def __init__(self, address: str, token: str = "", timeout: float = 120) -> None:
        self.connection = http.client.HTTPConnection(address, timeout=timeout)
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
        return json.loads(self.send(path, None if body is None else compact(body)))

    def propose(self, proposal: dict[str, Any], state: str = "succeeded") -> Any:
        """Waits only if it is to succeed. Any other state than the one given ends the benchmark."""
        answer = self.call("/v1/proposals?wait=60" if state == "succeeded" else "/v1/proposals", proposal)
        if answer["state"] != state:
            sys.exit(f"{proposal['action']} is {answer['state']}, not {state}: {answer['message'][:500]}")
        return answer

    def metric(self, name: str) -> float:
        """The sum over all labels."""
        return sum(map(float, re.findall(rf"^actiond_{name}(?:{{.*}})? (\S+)$", self.send("/metrics"), re.MULTILINE)))


@dataclass
class Target:
    """Where load goes. load.rs says what `@` and `#` stand for in the proposal, and how to give several gates."""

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


def build_load(folder: Path) -> Path:
    subprocess.run(
        ["rustc", "--edition", "2024", "-O", "-o", folder / "load", REPOSITORY / "bench/load.rs"], check=True
    )
    return folder / "load"


@dataclass
class Bench:
    """One part's folder and processes."""

    binary: Path
    beside: Path | None
    quick: bool
    on_postgres: bool
    load: Path
    folder: Path
    stack: ExitStack

    def __post_init__(self) -> None:
        self.upstream: str = self.start(self.load, "upstream").await_output(LOOPBACK)

    def builds(self) -> dict[str, Path]:
        return {THIS_BUILD: self.binary} | ({OTHER_BUILD: self.beside} if self.beside else {})

    @contextmanager
    def case(self) -> Iterator[None]:
        """Whatever is started inside is stopped at its end, so that it cannot disturb the next case."""
        outer = self.stack
        with ExitStack() as self.stack:
            try:
                yield
            finally:
                self.stack = outer

    def start(self, *command: str | Path, folder: Path | None = None, stderr: int | None = None) -> Process:
        """It runs until it is stopped, or this case or part of the benchmark ends."""
        process = Process(command, folder or self.folder, stderr)
        self.stack.callback(process.stop)
        return process

    def drive(self, target: Target, clients: int, seconds: float, may_stall: bool = False) -> Figures:
        arguments = [target.address, target.token, json.dumps(target.proposal), str(clients), str(seconds)]
        figures = Figures(**json.loads(subprocess.check_output([self.load, "drive", *arguments])))
        if not figures.succeeded and not may_stall:
            sys.exit(f"no proposal succeeded: {target.proposal}")
        return figures


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"| {' | '.join(heads)} |\n|---|{'---:|' * (len(heads) - 1)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
    print()
