"""An installation to measure, made with the binary's own commands."""

import shutil
import socket
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import LOOPBACK, REPOSITORY, Bench, Process, Target

BUNDLED_REFUND = "billing.refund.issue"
# One request, as the baseline makes. The bundled refund looks the payment up first.
ONE_REQUEST_REFUND = """
description = "A refund in one request"
effect = "irreversible"
component = "builtin:request"
target = "{{ params.payment_intent }}"
params = { type = "object", properties = { payment_intent.type = "string", amount.type = "integer" } }

[[egress]]
upstream = "stripe"
method = "POST"
path = "/v1/refunds"
form = { payment_intent = "{{ target }}", amount = "{{ params.amount }}" }
"""
# What tests/setup has installed already, which spares each project its own download.
GUEST_TOOLS = REPOSITORY / ".tools/guest"


def refund(action: str = "refund.once", payment: str = "pi_@", amount: int = 100) -> dict[str, Any]:
    return {"action": action, "params": {"payment_intent": payment, "amount": amount}}


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


@dataclass
class Gate:
    process: Process
    agent: str
    review: str


class Installation:
    """It allows `refund.once` up to 5000, and escalates it above."""

    def __init__(
        self, bench: Bench, name: str, split: bool = False, store: str = "", binary: Path | None = None
    ) -> None:
        self.bench, self.folder, self.split, self.binary = bench, bench.folder / name, split, binary or bench.binary
        self.folder.mkdir()
        self.run("init", "--stripe-url", f"http://{bench.upstream}", *["--split"] * split)
        settings = self.folder / "actiond.toml"
        text = settings.read_text().replace(":8787", ":0").replace(":8788", ":0")
        text = text.replace("127.0.0.1:8786", free_address())
        settings.write_text(text.replace("[gate]", f"[gate]\nproposals_per_second = 1000000\n{store}"))
        self.append("actiond.toml", f'[upstreams.api]\nurl = "http://{bench.upstream}"')
        self.run("secret", "set", "stripe_key", given="sk_test_bench")
        self.add_refund("refund.once")
        self.agent_token, self.approver_token = self.run("agent", "add", "bench"), self.run("approver", "add", "lead")

    def run(self, *arguments: str, given: str = "") -> str:
        done = subprocess.run([self.binary, *arguments], cwd=self.folder, input=given, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(f"actiond {' '.join(arguments)} failed:\n{done.stdout}{done.stderr}")
        return done.stdout.strip()

    def append(self, file: str, text: str) -> None:
        with (self.folder / file).open("a") as out:
            out.write(f"\n{text}\n")

    def add_rule(self, name: str, action: str, when: str, decision: str) -> None:
        rule = f'[[rule]]\nname = "{name}"\naction = "{action}"\nwhen = "{when}"\ndecision = "{decision}"'
        self.append("policy.toml", rule)

    def add_refund(self, action: str) -> None:
        self.append(f"handlers/{action}.toml", f'action = "{action}"{ONE_REQUEST_REFUND}')
        self.add_rule(action, action, "params.amount <= 5000", "allow")

    def build_note_handler(self, action: str, language: str) -> Path:
        """The project that `handler new` makes, which posts one note."""
        self.run("handler", "new", action, "--lang", language)
        for tools in ("node_modules", ".venv"):
            if (GUEST_TOOLS / tools).exists():
                (self.folder / action / tools).symlink_to(GUEST_TOOLS / tools)
        self.run("handler", "build", action)
        return self.folder / action

    def start(self) -> Gate:
        role = ["--role", "gate"] if self.split else []
        process = self.bench.start(self.binary, "serve", "--json", *role, folder=self.folder)
        return Gate(process, *process.await_output(f'"agent":"({LOOPBACK})","review":"({LOOPBACK})"'))

    def await_ready(self, executor: Process) -> None:
        executor.await_output("action ready", len(list(self.folder.glob("handlers/*.toml"))))

    def start_executor(self) -> Process:
        shutil.copytree(self.folder / "secrets", self.folder / "own", ignore=shutil.ignore_patterns("grant_key"))
        serve = ["serve", "--json", "--role", "executor"]
        return self.bench.start("env", "CREDENTIALS_DIRECTORY=own", self.binary, *serve, folder=self.folder)

    def serve(self) -> Gate:
        """Returns once every action is ready."""
        gate = self.start()
        self.await_ready(self.start_executor() if self.split else gate.process)
        return gate

    def target(self, gate: Gate, proposal: dict[str, Any]) -> Target:
        return Target(gate.agent, self.agent_token, proposal)
