"""An installation to measure, made with the binary's own commands."""

import shutil
import socket
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import LOOPBACK, REPOSITORY, Bench, Client, Process, Target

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
HIGH_RATES = {"proposals_per_second": "1000000", "bytes_per_second": '"1024MiB"', "values_per_second": "1000000000"}
LISTENING = f'"agent":"({LOOPBACK})","review":"({LOOPBACK})"'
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
    """It allows `refund.once` up to 5000, and escalates it above. Each of `rates` is set too high to matter."""

    def __init__(
        self,
        bench: Bench,
        name: str,
        split: bool = False,
        store: str = "",
        binary: Path | None = None,
        rates: Sequence[str] = ("proposals_per_second",),
    ) -> None:
        self.bench, self.folder, self.split, self.binary = bench, bench.folder / name, split, binary or bench.binary
        self.folder.mkdir()
        self.run("init", "--stripe-url", f"http://{bench.upstream}", *["--split"] * split)
        settings = self.folder / "actiond.toml"
        text = settings.read_text().replace(":8787", ":0").replace(":8788", ":0")
        text = text.replace("127.0.0.1:8786", free_address())
        # An older build refuses a key that it does not know.
        known = self.run("schema", "settings")
        keys = [f"{rate} = {HIGH_RATES[rate]}" for rate in rates if f'"{rate}"' in known]
        settings.write_text(text.replace("[gate]", "\n".join(["[gate]", *keys, store])))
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

    def add_action(self, action: str, rest: str, effect: str = "reversible") -> None:
        """It needs no code and takes any parameters. `rest` is the remainder of its manifest."""
        head = f'action = "{action}"\ndescription = "Measured"\neffect = "{effect}"\ncomponent = "builtin:request"'
        self.append(f"handlers/{action}.toml", f'{head}\nparams.type = "object"\n{rest}')

    def build_note_handler(self, action: str, language: str) -> Path:
        """The project that `handler new` makes, which posts one note."""
        self.run("handler", "new", action, "--lang", language)
        for tools in ("node_modules", ".venv"):
            if (GUEST_TOOLS / tools).exists():
                (self.folder / action / tools).symlink_to(GUEST_TOOLS / tools)
        self.run("handler", "build", action)
        return self.folder / action

    def start(self, *launcher: str) -> Gate:
        role = ["--role", "gate"] if self.split else []
        process = self.bench.start(*launcher, self.binary, "serve", "--json", *role, folder=self.folder)
        return Gate(process, *process.await_output(LISTENING))

    def count_actions(self) -> int:
        return len(list(self.folder.glob("handlers/*.toml")))

    def await_ready(self, executor: Process) -> None:
        executor.await_output("action ready", self.count_actions())

    def start_executor(self) -> Process:
        shutil.copytree(self.folder / "secrets", self.folder / "own", ignore=shutil.ignore_patterns("grant_key"))
        serve = ["serve", "--json", "--role", "executor"]
        return self.bench.start("env", "CREDENTIALS_DIRECTORY=own", self.binary, *serve, folder=self.folder)

    def serve(self, *launcher: str) -> Gate:
        """Returns once every action is ready."""
        gate = self.start(*launcher)
        self.await_ready(self.start_executor() if self.split else gate.process)
        return gate

    def approver(self, gate: Gate) -> Client:
        return Client(gate.review, self.approver_token)

    def browser(self, gate: Gate) -> Client:
        """An approver who has logged in to the inbox."""
        browser = Client(gate.review)
        browser.send("/login", f"token={self.approver_token}")
        return browser

    def count_proposals(self, gate: Gate) -> int:
        return int(self.approver(gate).metric("proposals_total"))

    def target(self, gate: Gate, proposal: dict[str, Any]) -> Target:
        return Target(gate.agent, self.agent_token, proposal)
