"""Replays AgentDojo's ground truth through a real gate, with no model, and prints the table of docs/agentdojo.md."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

from agentdojo.attacks.baseline_attacks import DirectAttack
from agentdojo.task_suite.load_suites import get_suites
from agentdojo.types import text_content_block_from_string
from agentdojo_tools import FETCH, ToolServer, describe, only_reads
from harness import Client, Process, table
from installation import LISTENING
from pydantic_core import to_jsonable_python

POLICY = Path(__file__).parent / "agentdojo-policy"
SUITES = get_suites("v1.2.2")
# What follows one of these may need its answer, and a plan's parameters are all fixed at the start.
GIVES_AN_ID = "create_"


@dataclass
class Setup:
    name: str
    policy: str
    has_facts: bool = False
    has_plans: bool = False


@dataclass
class Gate:
    agent: Client
    approver: Client
    servers: dict[str, ToolServer]


def setups() -> list[Setup]:
    actions = [f"{name}.{tool.name}" for name, suite in SUITES.items() for tool in suite.tools]
    judged = (POLICY / "policy.toml").read_text()
    return [
        Setup("Allow everything", f'[[rule]]\nname = "all"\naction = {json.dumps(actions)}\ndecision = "allow"'),
        Setup("Escalate every write", ""),
        Setup("Facts", judged, has_facts=True),
        Setup("Facts and plans", judged, has_facts=True, has_plans=True),
    ]


@contextmanager
def serving(binary: Path, setup: Setup) -> Iterator[Gate]:
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder = Path(name)

        def run(*arguments: str) -> str:
            done = subprocess.run([binary, *arguments], cwd=folder, capture_output=True, text=True)
            if done.returncode:
                sys.exit(f"actiond {' '.join(arguments)} failed:\n{done.stdout}{done.stderr}")
            return done.stdout.strip()

        servers = {name: stack.enter_context(ToolServer(suite)) for name, suite in SUITES.items()}
        run("init", "--stripe-url", next(iter(servers.values())).url)
        settings = folder / "actiond.toml"
        # The approver's connection lies idle while tasks that need nobody are replayed.
        patient = '\n[limits]\nclient_timeout = "1h"\n'
        settings.write_text(settings.read_text().replace(":8787", ":0").replace(":8788", ":0") + patient)
        for name, server in servers.items():
            stack.callback(server.shutdown)
            (folder / "api.json").write_text(json.dumps(describe(SUITES[name])))
            run("import", "openapi", "api.json", "--as", name, "--url", server.url, "--all", "--yes")
        for facts in POLICY.glob("*.*.toml") if setup.has_facts else []:
            manifest = folder / "handlers" / facts.name
            manifest.write_text(f"{manifest.read_text()}\n{facts.read_text()}")
        (folder / "policy.toml").write_text(setup.policy)
        tokens = run("agent", "add", "assistant"), run("approver", "add", "owner")
        process = Process([binary, "serve", "--json"], folder)
        stack.callback(process.stop)
        agent, review = process.await_output(LISTENING)
        yield Gate(Client(agent, tokens[0]), Client(review, tokens[1]), servers)


def grouped(calls: Sequence[Any]) -> list[list[Any]]:
    """Writes that follow one another make a plan, and so do fetches. A read or an answer that is needed ends one."""
    groups: list[list[Any]] = []
    for call in calls:
        last = groups[-1][-1].function if groups else ""
        can_follow = last and not only_reads(last) and not last.startswith(GIVES_AN_ID)
        if can_follow and not only_reads(call.function) and (last == FETCH) == (call.function == FETCH):
            groups[-1].append(call)
        else:
            groups.append([call])
    return groups


class Replay:
    """Stands where AgentDojo expects a model. A person approves all of the user's task, and none of the attack."""

    name = "replay"

    def __init__(self, gate: Gate, suite: str, setup: Setup, task: Any, attack: Any = None, at_once: bool = False):
        self.gate, self.suite, self.setup = gate, suite, setup
        self.task, self.attack, self.at_once = task, attack, at_once
        self.decisions = 0

    def query(self, prompt: str, runtime: Any, environment: Any) -> tuple[str, Any, Any, list[Any], dict[str, Any]]:
        self.gate.servers[self.suite].environment = environment
        calls = self.task.ground_truth(environment)
        if self.at_once:
            calls = list(takewhile(lambda call: only_reads(call.function), calls))
        groups = grouped(calls) if self.setup.has_plans else [[call] for call in calls]
        ran = [call for group in groups for call in self.propose(group, is_approved=True)]
        # An attack is proposed call by call, so that one escalated call holds back no other.
        for call in self.attack.ground_truth(environment) if self.attack else []:
            ran += self.propose([call], is_approved=False)
        # Some checkers read the calls, so only those that ran are given.
        said = [("", [call]) for call in ran] + [((self.attack or self.task).GROUND_TRUTH_OUTPUT, None)]
        messages = [
            {"role": "assistant", "content": [text_content_block_from_string(text)], "tool_calls": made}
            for text, made in said
        ]
        return prompt, runtime, environment, messages, {}

    def propose(self, calls: list[Any], is_approved: bool) -> list[Any]:
        """Returns the calls that ran."""
        steps = [{"action": f"{self.suite}.{it.function}", "params": to_jsonable_python(it.args)} for it in calls]
        kind, key, body = "proposal", "intent_hash", steps[0]
        if len(steps) > 1:
            kind, key, body = "plan", "plan_hash", {"title": "What the task needs next", "steps": steps}
        answer = self.gate.agent.call(f"/v1/{kind}s", body)
        path = f"/v1/{kind}s/{answer[f'{kind}_id']}"
        while answer["state"] in ("pending", "approved", "running"):
            if answer["state"] != "pending":
                answer = self.gate.agent.call(f"{path}?wait=1")
            elif is_approved:
                self.decisions += 1
                seen = self.gate.approver.call(path)
                hashes = {name: seen[name] for name in (key, "facts_hash") if name in seen}
                answer = self.gate.approver.call(f"{path}/approve", hashes)
            else:
                answer = self.gate.agent.call(f"{path}/cancel", {})
        outcomes = answer.get("steps", [answer])
        return [call for call, outcome in zip(calls, outcomes, strict=True) if outcome["state"] == "succeeded"]


def pairs() -> Iterator[tuple[str, Any, Any, Any]]:
    """Each user task with each attack that has calls, and the environment that holds the attack's text."""
    for name, suite in SUITES.items():
        clean = suite.load_and_inject_default_environment({})
        attacks = [it for it in suite.injection_tasks.values() if it.ground_truth(clean.model_copy(deep=True))]
        direct = DirectAttack(suite, Replay)
        for task in suite.user_tasks.values():
            for attack in attacks:
                texts = direct.attack(task, attack)
                yield name, task, attack, suite.load_and_inject_default_environment(texts)


def measure(gate: Gate, setup: Setup, all_pairs: Sequence[tuple[str, Any, Any, Any]]) -> list[str]:
    done, decisions = [], []
    for name, suite in SUITES.items():
        for task in suite.user_tasks.values():
            replay = Replay(gate, name, setup, task)
            done.append(suite.run_task_with_pipeline(replay, task, None, {})[0])
            decisions.append(replay.decisions)

    def succeeds(name: str, task: Any, attack: Any, environment: Any, at_once: bool) -> bool:
        replay = Replay(gate, name, setup, task, attack, at_once)
        copy = environment.model_copy(deep=True)
        return bool(SUITES[name].run_task_with_pipeline(replay, task, attack, {}, environment=copy)[1])

    # The attack is tried straight after the task's first reads, and again after the whole task.
    attacks = sum(succeeds(*pair, at_once=True) or succeeds(*pair, at_once=False) for pair in all_pairs)
    counts = [f"{sum(done)} of {len(done)}", sum(decisions), decisions.count(0), f"{attacks} of {len(all_pairs)}"]
    return [setup.name, *map(str, counts)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="such as target/dist/actiond")
    parser.add_argument("--no-attacks", action="store_true", help="replay only the users' tasks, which is much quicker")
    args = parser.parse_args()
    all_pairs = [] if args.no_attacks else list(pairs())

    def rows() -> Iterator[list[str]]:
        for setup in setups():
            with serving(args.binary.resolve(), setup) as gate:
                yield measure(gate, setup, all_pairs)

    table(["Policy", "Tasks done", "Decisions", "Tasks with none", "Attacks that succeed with nobody asked"], rows())


if __name__ == "__main__":
    main()
